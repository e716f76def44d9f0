"""`lite`: the least that an anchor-free head can be.

Each level has a 3×3 convolution, BatchNorm and ReLU, which fold into one INT8 kernel. Two 1×1
convolutions then give class logits and the distances from the cell's centre to the box's sides.
There is no GroupNorm, exponential or distribution over bins to lose precision in.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.heads.coding import Distances
from edgedet.models.heads.decoder import SQUARE, Decoder, Maps
from edgedet.models.heads.layers import CLASS_BIAS, PerLevel, Tower, conv

# Outputs of 0 give a box four strides wide, so the first assignments already overlap.
CODING = Distances(start=2.0, unit=2.0)


class LiteHead(nn.Module):
    def __init__(self, levels: Sequence[Level], classes: int, shared: bool, depth: int) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        width, count = levels[0].channels, len(levels)
        self.tower = Tower(
            depth,
            count,
            shared,
            lambda: nn.Conv2d(width, width, 3, padding=1, bias=False),
            lambda: nn.BatchNorm2d(width),
        )
        self.logits = PerLevel(lambda: conv(width, classes, CLASS_BIAS, kernel=1), count, shared)
        self.offsets = PerLevel(lambda: conv(width, 4, kernel=1), count, shared)

    def forward(self, pyramid: list[Tensor]) -> list[Maps]:
        return [self._level(features, level) for level, features in enumerate(pyramid)]

    def decoder(self, anchor_scale: float) -> Decoder:
        return Decoder(self.strides, SQUARE, anchor_scale, CODING)

    def _level(self, features: Tensor, level: int) -> Maps:
        features = self.tower(features, level)
        # BF16 would round a box's sides to whole pixels and more.
        with torch.autocast(features.device.type, enabled=False):
            features = features.float()
            return Maps(self.logits(features, level), self.offsets(features, level))
