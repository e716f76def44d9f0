"""The dilated encoder of YOLOF (Chen et al., 2021): one level, with many receptive fields."""

from collections.abc import Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import conv, conv_bn_relu

DILATIONS = (2, 4, 6, 8)
BOTTLENECK = 4


class DilatedEncoder(nn.Module):
    def __init__(self, inputs: Sequence[Level], width: int, strides: Sequence[int]) -> None:
        super().__init__()
        (level,) = inputs
        self.project = nn.Sequential(
            conv(level.channels, width, 1),
            nn.BatchNorm2d(width),
            conv(width, width, 3),
            nn.BatchNorm2d(width),
        )
        narrow = width // BOTTLENECK
        self.blocks = nn.ModuleList(
            nn.Sequential(
                conv_bn_relu(width, narrow, 1),
                conv_bn_relu(narrow, narrow, 3, dilation),
                conv_bn_relu(narrow, width, 1),
            )
            for dilation in DILATIONS
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        features = self.project(maps[0])
        for block in self.blocks:
            features = features + block(features)
        return [features]
