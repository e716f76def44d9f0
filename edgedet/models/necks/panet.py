"""The bottom-up path of the Path Aggregation Network (Liu et al., 2018)."""

from collections.abc import Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.fpn import FPN
from edgedet.models.necks.layers import ExtraLevels, conv, group_norm, resize_to


class PANet(nn.Module):
    """As in the authors' code, GroupNorm follows the FPN's convolutions too."""

    def __init__(self, inputs: Sequence[Level], width: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.fpn = FPN(inputs, width, strides[: len(inputs)], layer=_normalised)
        self.downsamples = nn.ModuleList(_activated(width, stride=2) for _ in inputs[1:])
        self.outputs = nn.ModuleList(_activated(width, stride=1) for _ in inputs[1:])
        self.extra = ExtraLevels(width, width, len(strides) - len(inputs))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        finest, *coarser = self.fpn(maps)
        bottom_up = [finest]
        for level, downsample, output in zip(coarser, self.downsamples, self.outputs, strict=True):
            bottom_up.append(output(level + resize_to(downsample(bottom_up[-1]), level)))
        return bottom_up + self.extra(bottom_up[-1])

    def project(self, maps: list[Tensor]) -> list[Tensor]:
        return self.fpn.project(maps)


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride), group_norm(outputs))


def _activated(width: int, stride: int) -> nn.Sequential:
    return _normalised(width, width, 3, stride).append(nn.ReLU())
