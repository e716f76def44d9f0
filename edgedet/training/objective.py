"""A whole detector's loss: its dense head's, its second stage's and any auxiliary head's."""

import torch
from torch import Tensor, nn

from edgedet.models.detector import Detector
from edgedet.models.features import Predictions
from edgedet.models.rois.proposals import Proposer, candidates_for, exact_nms
from edgedet.recipe import Recipe
from edgedet.training.assigners import Targets
from edgedet.training.criterion import Criterion
from edgedet.training.device import Device
from edgedet.training.rois import Examples, choose_examples, roi_loss

MOST_PROPOSALS = 1000
MOST_EXAMPLES = 512
# A one-stage detector's own detections are the proposals of its auxiliary head.
LEAST_DETECTION_SCORE = 0.01


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, classes: int, device: Device) -> None:
        super().__init__()
        self.recipe, self.device = recipe, device
        self.criterion = Criterion(recipe)
        self.supervision = recipe.make("supervision", Detector.roi_levels(recipe), classes)

    def forward(
        self, detector: Detector, images: Tensor, targets: Targets, maps: list[Tensor] | None = None
    ) -> Tensor:
        """`maps` are the backbone's for these images, if they are at hand."""
        with self.device.mixed_precision():
            maps = maps or detector.features(images)
            pyramid, predictions = detector.first_stage(maps)
        second = detector.second_stage
        # To a proposal network, every object is of one class.
        labels = targets.labels if second is None else targets.labels.clamp(max=0)
        loss = self.criterion(predictions, targets._replace(labels=labels))
        if self.recipe.setting("rois") is None or not loss.isfinite():
            return loss

        examples = self._examples(predictions, targets, size=(images.shape[2], images.shape[1]))
        with self.device.mixed_precision():
            if second is not None:
                loss = loss + roi_loss(second.head(pyramid, examples.rois), examples)
            return loss + self.supervision(detector.neck, maps, examples)

    @torch.no_grad()
    def _examples(
        self, predictions: Predictions, targets: Targets, size: tuple[int, int]
    ) -> Examples:
        """As in the paper, from twice the candidates of inference, and half of the proposals."""
        rois = self.recipe.setting("rois")
        propose = Proposer(
            size,
            2 * candidates_for(rois),
            min(MOST_PROPOSALS, 2 * rois),
            exact_nms,
            least_score=0 if self.recipe.has("head", "two-stage") else LEAST_DETECTION_SCORE,
        )
        return choose_examples(propose(predictions), targets, min(MOST_EXAMPLES, rois))
