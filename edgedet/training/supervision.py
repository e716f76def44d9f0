"""Losses on a neck's inner maps. Their weights serve only training, and are never saved.

Each is built as `Supervision(levels, classes)`, on the levels that the backbone feeds.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.rois.align import AlignOnEachLevel
from edgedet.models.rois.head import RoiHead, Verdicts
from edgedet.models.rois.poolers import Pooler
from edgedet.training.rois import Examples, roi_loss

AUXILIARY_WEIGHT = 0.25


class Plain(nn.Module):
    def __init__(self, levels: Sequence[Level], classes: int) -> None:
        super().__init__()

    def forward(self, neck: nn.Module, maps: list[Tensor], examples: Examples) -> float:
        return 0.0


class Consistent(nn.Module):
    """AugFPN (Guo et al., 2020): one RoI head must find every object on each lateral alone."""

    def __init__(self, levels: Sequence[Level], classes: int) -> None:
        super().__init__()
        self.head = RoiHead(_LevelAfterLevel(levels), classes)

    def forward(self, neck: Any, maps: list[Tensor], examples: Examples) -> Tensor:
        verdicts = self.head(neck.project(maps), examples.rois)
        by_level = zip(*(each.chunk(len(maps)) for each in verdicts), strict=True)
        losses = [roi_loss(Verdicts(*each), examples) for each in by_level]
        return AUXILIARY_WEIGHT * torch.stack(losses).sum()


class _LevelAfterLevel(Pooler):
    """It merges nothing: the vectors of each level's RoIs follow the last level's."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels, scale=1)
        self.align = AlignOnEachLevel(self.strides)
        self.first = self.first_layer()

    def forward(self, maps: list[Tensor], rois: Tensor) -> Tensor:
        return self.first(torch.cat(self.align(maps, rois)))
