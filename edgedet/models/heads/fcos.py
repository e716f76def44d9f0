"""The improved head of FCOS (Tian et al., 2019), which ATSS, PAA and OTA also use.

What its quality branch learns, centerness or IoU, is the criterion's business.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgedet.models.features import Coding, Level
from edgedet.models.heads.coding import Deltas, Distances
from edgedet.models.heads.decoder import SQUARE, Decoder, Maps
from edgedet.models.heads.layers import CLASS_BIAS, PerLevel, Tower, conv
from edgedet.models.necks.layers import group_norm

# Each coding, the factors on the four outputs, and their first bias. Distances that start at 0 give
# empty boxes, and half get no gradient through the ReLU. ATSS's deltas are weighted (10, 10, 5, 5).
CODINGS: dict[str, tuple[Coding, list[float], float]] = {
    "distances": (Distances(rectified=True), [1.0] * 4, 2.0),
    "deltas": (Deltas(), [0.1, 0.1, 0.2, 0.2], 0.0),
}


class FcosHead(nn.Module):
    factors: Tensor

    def __init__(
        self, levels: Sequence[Level], classes: int, shared: bool, depth: int, coding: str
    ) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        width, count = levels[0].channels, len(levels)
        self.class_tower, self.box_tower = (
            Tower(depth, count, shared, lambda: conv(width, width), lambda: group_norm(width))
            for _ in range(2)
        )
        self.coding, factors, offset_bias = CODINGS[coding]
        self.logits = PerLevel(lambda: conv(width, classes, CLASS_BIAS), count, shared)
        self.offsets = PerLevel(lambda: conv(width, 4, offset_bias), count, shared)
        self.quality = PerLevel(lambda: conv(width, 1), count, shared)
        self.scalars = nn.Parameter(torch.ones(count))
        self.register_buffer("factors", torch.tensor(factors), persistent=False)

    def forward(self, pyramid: list[Tensor]) -> list[Maps]:
        return [self._level(features, level) for level, features in enumerate(pyramid)]

    def decoder(self, anchor_scale: float) -> Decoder:
        return Decoder(self.strides, SQUARE, anchor_scale, self.coding)

    def _level(self, features: Tensor, level: int) -> Maps:
        located, layer = self.box_tower(features, level), self.offsets.at(level)
        # Scaling the weights and not the output leaves an engine nothing to compute.
        scale = self.scalars[level] * self.factors
        weight = layer.get_parameter("weight") * scale[:, None, None, None]
        return Maps(
            self.logits(self.class_tower(features, level), level),
            functional.conv2d(located, weight, layer.get_parameter("bias") * scale, padding=1),
            self.quality(located, level),
        )
