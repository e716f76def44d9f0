"""A dense head's loss: assign, then weigh the class, box and quality losses."""

import torch
from torch import Tensor

from edgedet.models.features import Predictions
from edgedet.recipe import Recipe
from edgedet.training.assigners import IGNORED, Assigner, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import distances_to_sides, predicted_iou
from edgedet.training.losses import BoxLoss, ClassLoss, cross_entropy
from edgedet.training.sampling import subsample

QUALITY_WEIGHTS = {"centerness": 1.0, "iou": 0.5}
SAMPLED_POSITIVE_SHARE = 0.5


class Criterion:
    def __init__(self, recipe: Recipe) -> None:
        self.assigner: Assigner = recipe.make("assigner")
        self.class_loss: ClassLoss = recipe.make("loss")
        self.box_loss: BoxLoss = recipe.make("box_loss")
        self.box_weight = recipe.box_weight
        self.has_soft_targets = recipe.has("loss", "soft-targets")
        self.quality = recipe.setting("quality")
        self.samples = recipe.setting("samples")

    def __call__(self, predictions: Predictions, targets: Targets) -> Tensor:
        # Assigners cannot rank what has diverged, and the loop reports a loss that is not finite.
        if not (check := predictions.boxes.sum() + predictions.scores.sum()).isfinite():
            return check
        with torch.no_grad():
            assignment = self.assigner(predictions, targets)
            if self.samples:
                sampled = subsample(assignment.matches, self.samples, SAMPLED_POSITIVE_SHARE)
                assignment = assignment._replace(matches=sampled)
            positives = Pairs.matched(assignment.matches)
            overlap = predicted_iou(positives, predictions, targets)
        branch_targets = overlap
        weights = torch.ones_like(overlap)
        if self.quality == "centerness":
            points = predictions.priors.points[positives.prior]
            branch_targets = weights = centerness(points, positives.of_boxes(targets.boxes))
        soft_targets = overlap
        if assignment.quality is not None:
            soft_targets = weights = positives.of_priors(assignment.quality)

        labels = soft_targets if self.has_soft_targets else torch.ones_like(overlap)
        class_count, box_count = labels.sum(), weights.sum()
        if self.samples:
            class_count = box_count = (assignment.matches != IGNORED).sum()
        class_total = self._class_total(predictions, targets, assignment, positives, labels)
        loss = class_total / class_count.clamp(min=1)

        if assignment.regressed is None:
            box_total = self._box_losses(predictions, targets, positives) @ weights
        else:
            box_total = self._box_losses(predictions, targets, assignment.regressed).sum()
        loss = loss + self.box_weight * box_total / box_count.clamp(min=1)

        if predictions.quality is not None:
            branch = cross_entropy(positives.of_priors(predictions.quality), branch_targets)
            loss = loss + QUALITY_WEIGHTS[self.quality] * branch.sum() / max(len(branch), 1)
        return loss

    def _class_total(
        self,
        predictions: Predictions,
        targets: Targets,
        assignment: Assignment,
        positives: Pairs,
        labels: Tensor,
    ) -> Tensor:
        wanted = torch.zeros_like(predictions.logits)
        wanted[positives.image, positives.prior, positives.of_boxes(targets.labels)] = labels
        losses = self.class_loss(predictions.logits, wanted, assignment.matches)
        return (losses * (assignment.matches != IGNORED)).sum()

    def _box_losses(self, predictions: Predictions, targets: Targets, pairs: Pairs) -> Tensor:
        return self.box_loss(predictions, pairs, pairs.of_boxes(targets.boxes))


def centerness(points: Tensor, boxes: Tensor) -> Tensor:
    """1 at a box's centre, falling to 0 at its edge (Tian et al., 2019), and 0 outside."""
    before, after = distances_to_sides(points, boxes).clamp(min=0).chunk(2, dim=-1)
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(-1).sqrt()
