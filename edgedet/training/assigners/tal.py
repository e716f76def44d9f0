"""Task-aligned assignment, from TOOD (Feng et al., 2021)."""

from dataclasses import dataclass

import torch

from edgedet.boxes import centres, sides
from edgedet.models.features import Predictions
from edgedet.training.assigners import Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import (
    at_label,
    best_of_each,
    box_numbers,
    highest_in_group,
    inside,
    per_prior,
    predicted_iou,
    winners,
)


@dataclass(frozen=True)
class TaskAligned:
    """Each box takes the `top` points inside it, by score^alpha × IoU^beta.

    We depart from the paper twice. Its beta of 6 and 13 points suit long schedules; a gentler
    beta over fewer points learns faster in short ones. And a box thinner than the finest stride
    counts as that wide in the inside test, or at small input sizes it could hold no point at all.
    """

    alpha: float = 1.0
    beta: float = 2.0
    top: int = 7

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        priors, middles = predictions.priors, centres(targets.boxes)
        reach = sides(targets.boxes).clamp(min=priors.strides[0]) / 2
        widened = targets._replace(boxes=torch.cat([middles - reach, middles + reach], -1))
        pairs = Pairs.where(inside(widened, priors))
        overlap = predicted_iou(pairs, predictions, targets)
        alignment = at_label(predictions.scores, pairs, targets) ** self.alpha * overlap**self.beta

        best, chosen = best_of_each(alignment, box_numbers(pairs, targets), self.top)
        chosen = chosen[best >= 0]
        picks = pairs.take(chosen)
        matches = winners(picks, overlap[chosen], predictions)
        won = chosen[picks.box == picks.of_priors(matches)]

        pairs = pairs.take(won)
        best_alignment, best_overlap = (
            highest_in_group(each[won], box_numbers(pairs, targets), targets.real.numel())
            for each in (alignment, overlap)
        )
        share = alignment[won] / best_alignment.clamp(min=torch.finfo(alignment.dtype).tiny)
        return Assignment(matches, per_prior(share * best_overlap, pairs, matches))
