"""The head of You Only Look One-level Feature (Chen et al., 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.heads.coding import Deltas
from edgedet.models.heads.decoder import Decoder, Maps
from edgedet.models.heads.layers import CLASS_BIAS, PerLevel, Tower, conv

ANCHORS = [(side, side) for side in (1.0, 2.0, 4.0, 8.0, 16.0)]
CLASS_DEPTH, BOX_DEPTH = 2, 4
LARGEST_SHIFT = 32.0


class YolofHead(nn.Module):
    def __init__(self, levels: Sequence[Level], classes: int, shared: bool) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        width, count, anchors = levels[0].channels, len(levels), len(ANCHORS)
        self.class_tower, self.box_tower = (
            Tower(
                depth,
                count,
                shared,
                lambda: conv(width, width, bias=None),
                lambda: nn.BatchNorm2d(width),
            )
            for depth in (CLASS_DEPTH, BOX_DEPTH)
        )
        self.logits = PerLevel(lambda: conv(width, anchors * classes, CLASS_BIAS), count, shared)
        self.offsets = PerLevel(lambda: conv(width, anchors * 4), count, shared)
        self.objectness = PerLevel(lambda: conv(width, anchors), count, shared)

    def forward(self, pyramid: list[Tensor]) -> list[Maps]:
        return [self._level(features, level) for level, features in enumerate(pyramid)]

    def decoder(self, anchor_scale: float) -> Decoder:
        return _ImplicitObjectness(self.strides, ANCHORS, anchor_scale, Deltas(LARGEST_SHIFT))

    def _level(self, features: Tensor, level: int) -> Maps:
        located = self.box_tower(features, level)
        return Maps(
            self.logits(self.class_tower(features, level), level),
            self.offsets(located, level),
            self.objectness(located, level),
        )


class _ImplicitObjectness(Decoder):
    """The score is class × objectness. Only that product is trained, through its own logit."""

    def score(self, logits: Tensor, extra: Tensor | None = None) -> tuple[Tensor, Tensor, None]:
        assert extra is not None
        joint = logits + extra - torch.logaddexp(logits, nn.functional.softplus(extra))
        return logits.sigmoid() * extra.sigmoid(), joint, None
