"""SimOTA, from YOLOX (Ge et al., 2021), as MMDetection has it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from edgedet.models.features import Predictions
from edgedet.training.assigners import BACKGROUND, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import (
    at_label,
    best_of_each,
    box_numbers,
    inside,
    near,
    predicted_iou,
    touching,
    winners,
)

LEAST_IOU = 1e-7
PENALTY = 1e5


@dataclass(frozen=True)
class SimOta:
    """Each box takes its k cheapest points, where k is the sum of its `top` IoUs.

    A point outside the box's region whose prediction misses the box costs at least 48 more than
    the penalty, so it is considered only by a box that has nothing better.
    """

    radius: float = 2.5
    top: int = 10
    box_weight: float = 3.0

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        pairs, in_region = self._candidates(predictions, targets)
        overlap = predicted_iou(pairs, predictions, targets)
        costs = _class_costs(pairs, predictions.scores, targets)
        costs -= self.box_weight * (overlap + LEAST_IOU).log()
        # In float64, or the penalty would round away the differences between points.
        merits = -(costs.double() + PENALTY * ~in_region)

        numbers = box_numbers(pairs, targets)
        best_overlaps, _ = best_of_each(overlap, numbers, self.top)
        counts = best_overlaps.clamp(min=0).sum(1, keepdim=True).floor().clamp(min=1)
        _, cheapest = best_of_each(merits, numbers, self.top)
        picks = pairs.take(cheapest[torch.arange(cheapest.shape[1], device=counts.device) < counts])

        # A contested point goes to its cheapest box, even one that did not pick it.
        matches = winners(pairs, merits, predictions)
        claims = torch.zeros_like(matches).index_put_(
            (picks.image, picks.prior), torch.ones_like(picks.box), accumulate=True
        )
        sole = picks.take(picks.of_priors(claims) == 1)
        matches[sole.image, sole.prior] = sole.box
        return Assignment(matches.where(claims > 0, BACKGROUND))

    def _candidates(self, predictions: Predictions, targets: Targets) -> tuple[Pairs, Tensor]:
        """The pairs worth costing, and whether each is both inside and near its box."""
        within = inside(targets, predictions.priors)
        close = near(targets, predictions.priors, self.radius)
        # amax is several times faster than any.
        is_candidate = (within | close).view(torch.uint8).amax(1, keepdim=True).bool()
        region = within & close
        mask = region | (touching(targets, predictions.boxes) & is_candidate)
        image, box = (targets.real & (mask.view(torch.uint8).amax(2) == 0)).nonzero(as_tuple=True)
        mask[image, box] = is_candidate[image, 0]
        pairs = Pairs.where(mask)
        return pairs, region[pairs]


def _class_costs(pairs: Pairs, scores: Tensor, targets: Targets) -> Tensor:
    """Cross-entropy against each pair's one-hot label, summed over the classes."""
    if_absent, if_present = (
        functional.binary_cross_entropy(scores, torch.full_like(scores, label), reduction="none")
        for label in (0, 1)
    )
    return pairs.of_priors(if_absent.sum(2)) + at_label(if_present - if_absent, pairs, targets)
