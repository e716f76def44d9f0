"""Probabilistic Anchor Assignment (Kim and Lee, 2020)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import BACKGROUND, Assignment, Pairs, Targets
from edgedet.training.assigners.max_iou import MaxIou
from edgedet.training.assigners.mixture import fit_two_gaussians
from edgedet.training.assigners.pairs import (
    best_of_each,
    box_numbers,
    by_row,
    per_prior,
    predicted_iou,
)
from edgedet.training.losses import giou_loss, sigmoid_focal

FIRST_MATCH = MaxIou(positive_iou=0.1, background_iou=0.1, low_quality="keep-argmax")
# The two members of a component have equal densities but for rounding. The lower loss is its peak.
TIE = 1e-7


@dataclass(frozen=True)
class Paa:
    """Each box splits its `top` anchors a level by their losses, and keeps the better cluster."""

    top: int = 9

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        first = FIRST_MATCH(predictions, targets).matches
        pairs = Pairs.matched(first)
        logits = pairs.of_priors(predictions.logits)
        wanted = torch.zeros_like(logits).scatter_(1, pairs.of_boxes(targets.labels)[:, None], 1)
        losses = sigmoid_focal(logits, wanted).sum(1) + giou_loss(
            pairs.of_priors(predictions.boxes), pairs.of_boxes(targets.boxes)
        )
        matches = self.select(first, per_prior(losses, pairs, first), predictions.priors, targets)
        pairs = Pairs.matched(matches)
        quality = per_prior(predicted_iou(pairs, predictions, targets), pairs, matches)
        return Assignment(matches, quality)

    def select(self, first: Tensor, losses: Tensor, priors: Priors, targets: Targets) -> Tensor:
        """The final matches, from the first ones and their losses, all [B, N]."""
        pairs = self._candidates(Pairs.matched(first), losses, priors, targets)
        table, starts = by_row(pairs.of_priors(losses), box_numbers(pairs, targets), math.inf)
        present = table.isfinite()
        table, order = table.sort(stable=True)

        low, high = fit_two_gaussians(table, present)
        is_low = present & (low >= high)
        density = torch.logaddexp(low, high).where(is_low, -math.inf)
        peak = (density >= density.amax(1, keepdim=True) - TIE).byte().argmax(1, keepdim=True)
        ranks = torch.arange(table.shape[1], device=table.device)
        is_positive = present & ((ranks <= peak) | ~is_low.any(1, keepdim=True))

        image, box, prior = pairs.take((starts[:, None] + order)[is_positive])
        return torch.full_like(first, BACKGROUND).index_put_((image, prior), box)

    def _candidates(self, pairs: Pairs, losses: Tensor, priors: Priors, targets: Targets) -> Pairs:
        """Each box's lowest losses on each level, in the order of the boxes."""
        levels = priors.strides.unique_consecutive(return_inverse=True)[1]
        groups = box_numbers(pairs, targets) * len(priors.per_level) + levels[pairs.prior]
        groups, order = groups.sort(stable=True)
        merits, chosen = best_of_each(-pairs.of_priors(losses)[order], groups, self.top)
        return pairs.take(order[chosen[merits.isfinite()]])
