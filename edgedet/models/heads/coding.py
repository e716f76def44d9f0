"""The two ways in which four numbers stand for a box."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet.boxes import centres, sides
from edgedet.models.features import Priors

LARGEST_LOG_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class Distances:
    """From a point to the left, top, right and bottom: (start + unit × offset) strides each."""

    start: float = 0.0
    unit: float = 1.0
    rectified: bool = False

    def decode(self, offsets: Tensor, priors: Priors) -> Tensor:
        origin, step = self._frame(priors.points, priors.strides)
        return origin + (offsets.relu() if self.rectified else offsets) * step

    def encode(self, boxes: Tensor, priors: Priors, chosen: Tensor) -> Tensor:
        origin, step = self._frame(priors.points[chosen], priors.strides[chosen])
        return (boxes - origin) / step

    def _frame(self, points: Tensor, strides: Tensor) -> tuple[Tensor, Tensor]:
        outward = torch.stack([-strides, -strides, strides, strides], -1)
        return torch.cat([points, points], -1) + self.start * outward, self.unit * outward


@dataclass(frozen=True)
class Deltas:
    """An anchor's shift, in units of its sides, and the log of its growth (Girshick, 2014)."""

    largest_shift: float | None = None  # in pixels
    weights: tuple[float, float, float, float] | None = None

    def decode(self, offsets: Tensor, priors: Priors) -> Tensor:
        return self.apply(offsets, priors.boxes)

    def encode(self, boxes: Tensor, priors: Priors, chosen: Tensor) -> Tensor:
        return self.between(priors.boxes[chosen], boxes)

    def apply(self, offsets: Tensor, anchors: Tensor) -> Tensor:
        if self.weights is not None:
            offsets = offsets / offsets.new_tensor(self.weights)
        shift = offsets[..., :2] * sides(anchors)
        if self.largest_shift is not None:
            shift = shift.clamp(-self.largest_shift, self.largest_shift)
        middle = centres(anchors) + shift
        half = offsets[..., 2:].clamp(max=LARGEST_LOG_GROWTH).exp() * (sides(anchors) / 2)
        return torch.cat([middle - half, middle + half], -1)

    def between(self, anchors: Tensor, boxes: Tensor) -> Tensor:
        shift = (centres(boxes) - centres(anchors)) / sides(anchors)
        offsets = torch.cat([shift, (sides(boxes) / sides(anchors)).log()], -1)
        return offsets if self.weights is None else offsets * offsets.new_tensor(self.weights)
