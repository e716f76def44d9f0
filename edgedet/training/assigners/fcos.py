"""Assignment by place and size, from FCOS (Tian et al., 2019)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet.boxes import area, sides
from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import distances_to_sides, inside, near, winners


@dataclass(frozen=True)
class Fcos:
    """A point takes the smallest box that holds it, is centred near it and suits its level."""

    radius: float | None = 1.5

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        priors = predictions.priors
        mask = inside(targets, priors)
        if self.radius is not None:
            mask &= near(targets, priors, self.radius)
        pairs = Pairs.where(mask)
        boxes = pairs.of_boxes(targets.boxes)
        reach = distances_to_sides(priors.points[pairs.prior], boxes).amax(-1)
        least, most = _ranges(priors)[:, pairs.prior]
        suits = (least <= reach) & (reach <= most)
        return Assignment(winners(pairs.take(suits), -area(boxes[suits]), predictions))


def _ranges(priors: Priors) -> Tensor:
    """[2, N]: the least and most that each point's longest distance may be.

    The paper's limits of 64, 128, 256 and 512 are eight strides, the side of a point's notional
    square. Taking them from there makes them follow the input size as anchors do.
    """
    counts = torch.tensor(priors.per_level, device=priors.boxes.device)
    limits = sides(priors.boxes[counts.cumsum(0) - counts])[:-1, 0].tolist()
    ranges = priors.boxes.new_tensor([[0.0, *limits], [*limits, math.inf]])
    return ranges.repeat_interleave(counts, dim=1)
