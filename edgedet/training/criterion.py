"""The training objective: assign, then weigh the class and box losses."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet import catalog
from edgedet.models.features import Predictions
from edgedet.recipe import Recipe
from edgedet.training.assigners import BACKGROUND, Assigner, Targets
from edgedet.training.losses import giou_loss

BOX_WEIGHT = 2.0


@dataclass(frozen=True)
class Criterion:
    assigner: Assigner
    class_loss: Callable[[Tensor, Tensor], Tensor]

    @classmethod
    def of(cls, recipe: Recipe) -> "Criterion":
        return cls(catalog.ASSIGNERS.load(recipe.assigner)(), catalog.LOSSES.load(recipe.loss))

    def __call__(self, predictions: Predictions, targets: Targets) -> Tensor:
        with torch.no_grad():
            assignment = self.assigner(predictions, targets)
        image, prior = (assignment.matches != BACKGROUND).nonzero(as_tuple=True)
        box, quality = assignment.matches[image, prior], assignment.quality[image, prior]

        wanted = torch.zeros_like(predictions.logits)
        wanted[image, prior, targets.labels[image, box]] = quality
        class_loss = self.class_loss(predictions.logits, wanted).sum()
        box_loss = giou_loss(predictions.boxes[image, prior], targets.boxes[image, box]) @ quality
        return (class_loss + BOX_WEIGHT * box_loss) / quality.sum().clamp(min=1)
