"""Optimal Transport Assignment (Ge et al., 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet.boxes import iou
from edgedet.models.features import Predictions
from edgedet.training.assigners import BACKGROUND, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import (
    at_label,
    best_of_each,
    box_numbers,
    highest_in_group,
    inside,
    near,
    predicted_iou,
    winners,
)
from edgedet.training.assigners.sinkhorn import sinkhorn
from edgedet.training.losses import sigmoid_focal

INSIDE_MARGIN = 0.01
LEAST_IOU = 1.2e-7
PENALTY = 1e6
STRAY_ROUTES = 128


@dataclass(frozen=True)
class Ota:
    """Boxes and the background supply labels, each point demands one, and losses are the costs.

    The paper's penalty leaves no mass at all outside a box's region, so we list no routes there.
    A box with no point in its region keeps its STRAY_ROUTES cheapest. Costs are relative to the
    background's, which changes no plan.
    """

    radius: float = 2.5
    top: int = 20
    box_weight: float = 1.5
    epsilon: float = 0.1
    iterations: int = 50

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        priors, logits = predictions.priors, predictions.logits
        region = inside(targets, priors, INSIDE_MARGIN) & near(targets, priors, self.radius)
        class_costs = sigmoid_focal(logits, torch.ones_like(logits))
        class_costs -= sigmoid_focal(logits, torch.zeros_like(logits))

        pairs = Pairs.where(region)
        overlap = predicted_iou(pairs, predictions, targets)
        costs = self._costs(at_label(class_costs, pairs, targets), overlap)
        numbers = box_numbers(pairs, targets)
        best, _ = best_of_each(overlap, numbers, self.top)
        supply, has_region = targets.real.double(), torch.zeros_like(targets.real)
        has_region.view(-1)[numbers] = True
        supply[has_region] = best.clamp(min=0).sum(1).floor().clamp(min=1).double()

        strays, stray_costs = self._stray_routes(~has_region, class_costs, predictions, targets)
        pairs = Pairs(*map(torch.cat, zip(pairs, strays, strict=True)))
        costs = torch.cat([costs.double(), stray_costs.double() + PENALTY])
        shares, background = self._transport(pairs, costs, supply, predictions, targets)
        matches = winners(pairs, shares, predictions)
        best_share = torch.zeros_like(background).scatter_reduce_(
            0, pairs.image * len(priors.points) + pairs.prior, shares, "amax"
        )
        return Assignment(matches.where((best_share >= background).view_as(matches), BACKGROUND))

    def _costs(self, class_costs: Tensor, overlap: Tensor) -> Tensor:
        return class_costs - self.box_weight * overlap.clamp(min=LEAST_IOU).log()

    def _stray_routes(
        self, lacks_region: Tensor, class_costs: Tensor, predictions: Predictions, targets: Targets
    ) -> tuple[Pairs, Tensor]:
        image, box = (lacks_region & targets.real).nonzero(as_tuple=True)
        planes = predictions.boxes.permute(2, 0, 1).contiguous().index_select(1, image)
        overlap = iou(targets.boxes[image, box, None], planes.permute(1, 2, 0))
        costs = self._costs(class_costs.mT[image, targets.labels[image, box]], overlap)
        count = min(STRAY_ROUTES, costs.shape[1])
        costs, prior = costs.topk(count, largest=False, sorted=False)
        pairs = Pairs(image.repeat_interleave(count), box.repeat_interleave(count), prior.flatten())
        return pairs, costs.flatten()

    def _transport(
        self,
        pairs: Pairs,
        costs: Tensor,
        supply: Tensor,
        predictions: Predictions,
        targets: Targets,
    ) -> tuple[Tensor, Tensor]:
        """The mass on each pair and on the background's routes, over its source's largest."""
        batch, points = predictions.boxes.shape[:2]
        everywhere = torch.arange(batch * points, device=costs.device)
        sources = torch.cat([box_numbers(pairs, targets), supply.numel() + everywhere // points])
        # A crowd can ask for more points than there are.
        supply = torch.cat([supply.flatten(), (points - supply.sum(1)).clamp(min=1)])
        plan = sinkhorn(
            torch.cat([costs, costs.new_zeros(batch * points)]),
            sources,
            torch.cat([pairs.image * points + pairs.prior, everywhere]),
            supply,
            costs.new_ones(batch * points),
            self.epsilon,
            self.iterations,
        )
        shares = plan / highest_in_group(plan, sources, len(supply))
        return shares[: len(costs)], shares[len(costs) :]
