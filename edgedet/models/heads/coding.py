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

    def decode(self, offsets: Tensor, priors: Priors) -> Tensor:
        shift = offsets[..., :2] * sides(priors.boxes)
        if self.largest_shift is not None:
            shift = shift.clamp(-self.largest_shift, self.largest_shift)
        middle = centres(priors.boxes) + shift
        half = offsets[..., 2:].clamp(max=LARGEST_LOG_GROWTH).exp() * (sides(priors.boxes) / 2)
        return torch.cat([middle - half, middle + half], -1)

    def encode(self, boxes: Tensor, priors: Priors, chosen: Tensor) -> Tensor:
        anchors = priors.boxes[chosen]
        shift = (centres(boxes) - centres(anchors)) / sides(anchors)
        return torch.cat([shift, (sides(boxes) / sides(anchors)).log()], -1)
