"""The decoder of U-Net (Ronneberger et al., 2015), at one width and with BatchNorm."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import ExtraLevels, conv, conv_bn_relu, resize_to


class UNet(nn.Module):
    def __init__(self, inputs: Sequence[Level], width: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.top = conv(inputs[-1].channels, width, 1)
        self.stages = nn.ModuleList(_Stage(level.channels, width) for level in inputs[-2::-1])
        self.extra = ExtraLevels(width, width, len(strides) - len(inputs))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        pyramid = [self.top(maps[-1])]
        for stage, skip in zip(self.stages, maps[-2::-1], strict=True):
            pyramid.insert(0, stage(pyramid[0], skip))
        return pyramid + self.extra(pyramid[-1])


class _Stage(nn.Module):
    def __init__(self, skip_channels: int, width: int) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.merge = nn.Sequential(
            conv_bn_relu(width + skip_channels, width, 3), conv_bn_relu(width, width, 3)
        )

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([resize_to(self.upsample(coarse), skip), skip], 1))
