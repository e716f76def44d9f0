"""Poolers decide which of the pyramid's levels an RoI reads.

Each is built as `Pooler(levels, scale)`, where `scale` is the factor on anchors. It holds the RoI
head's first layer, since PANet merges its levels after that.
"""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.augfpn import AdaptiveSpatialFusion
from edgedet.models.necks.layers import group_norm
from edgedet.models.rois.align import BINS, AlignOnEachLevel, AlignOnOwnLevel

HIDDEN = 1024


class Pooler(nn.Module):
    """From maps and RoIs [B, R, 4] to a vector for each, [B × R, 1024]."""

    def __init__(self, levels: Sequence[Level], scale: float) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        self.width = levels[0].channels

    def layer(self, inputs: int) -> nn.Sequential:
        """The kind of fully connected layer that this pooler's paper uses, here and in the head."""
        linear = nn.Linear(inputs, HIDDEN)
        nn.init.kaiming_uniform_(linear.weight, a=1)
        nn.init.zeros_(linear.bias)
        return nn.Sequential(linear, nn.ReLU())

    def first_layer(self) -> nn.Sequential:
        return self.layer(self.width * BINS * BINS).insert(0, nn.Flatten())


class LevelRule(Pooler):
    """FPN (Lin et al., 2017): only the level that suits the RoI's size."""

    def __init__(self, levels: Sequence[Level], scale: float) -> None:
        super().__init__(levels, scale)
        self.align = AlignOnOwnLevel(self.strides, scale)
        self.first = self.first_layer()

    def forward(self, maps: list[Tensor], rois: Tensor) -> Tensor:
        return self.first(self.align(maps, rois))


class AdaptivePooling(Pooler):
    """PANet (Liu et al., 2018): a first layer for each level, and the greatest of their outputs."""

    def __init__(self, levels: Sequence[Level], scale: float) -> None:
        super().__init__(levels, scale)
        self.align = AlignOnEachLevel(self.strides)
        self.firsts = nn.ModuleList(self.first_layer() for _ in levels)

    def layer(self, inputs: int) -> nn.Sequential:
        return super().layer(inputs).insert(1, group_norm(HIDDEN))

    def forward(self, maps: list[Tensor], rois: Tensor) -> Tensor:
        pairs = zip(self.firsts, self.align(maps, rois), strict=True)
        return reduce(torch.maximum, [first(crop) for first, crop in pairs])


class SoftSelection(Pooler):
    """AugFPN (Guo et al., 2020): the sum of every level's crop, under learned gates."""

    def __init__(self, levels: Sequence[Level], scale: float) -> None:
        super().__init__(levels, scale)
        self.align = AlignOnEachLevel(self.strides)
        self.fusion = AdaptiveSpatialFusion(len(levels), self.width)
        self.first = self.first_layer()

    def forward(self, maps: list[Tensor], rois: Tensor) -> Tensor:
        return self.first(self.fusion(self.align(maps, rois)))
