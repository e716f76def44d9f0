"""The region proposal network of Faster R-CNN (Ren et al., 2015).

It is a dense head with one class, "object". The detector adds the second stage from `rois`.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.heads.coding import Deltas
from edgedet.models.heads.decoder import Decoder, Maps
from edgedet.models.heads.layers import CLASS_BIAS, PerLevel, Tower, conv, unnormalised

ANCHORS = [(8 / ratio**0.5, 8 * ratio**0.5) for ratio in (0.5, 1, 2)]


class ProposalHead(nn.Module):
    def __init__(self, levels: Sequence[Level], classes: int, shared: bool) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        width, count, anchors = levels[0].channels, len(levels), len(ANCHORS)
        self.tower = Tower(1, count, shared, lambda: unnormalised(width))
        self.logits = PerLevel(lambda: conv(width, anchors, CLASS_BIAS, kernel=1), count, shared)
        self.offsets = PerLevel(lambda: conv(width, anchors * 4, kernel=1), count, shared)

    def forward(self, pyramid: list[Tensor]) -> list[Maps]:
        """Each level beyond the neck's last takes every second cell of the one before."""
        pyramid = list(pyramid)
        while len(pyramid) < len(self.strides):
            pyramid.append(pyramid[-1][..., ::2, ::2])
        towers = [self.tower(features, level) for level, features in enumerate(pyramid)]
        return [
            Maps(self.logits(features, level), self.offsets(features, level))
            for level, features in enumerate(towers)
        ]

    def decoder(self, anchor_scale: float) -> Decoder:
        return Decoder(self.strides, ANCHORS, anchor_scale, Deltas())
