"""IDAUp and DLAUp, from Deep Layer Aggregation (Yu et al., 2018).

The original gives only the finest map. As CenterNet does, we keep each pass's last node too.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import conv_bn_relu, resize_to
from edgedet.models.necks.none import NoFusion

BILINEAR = (0.25, 0.75, 0.75, 0.25)


class DLA(nn.Module):
    """DLAUp at the backbone's own widths, and then a projection of each level."""

    def __init__(self, inputs: Sequence[Level], width: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.aggregate = DLAUp([level.channels for level in inputs])
        self.project = NoFusion(inputs, width, strides)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return self.project(self.aggregate(maps))


class DLAUp(nn.Module):
    """IDAUp on the two coarsest levels, then on three, and so on."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        top = len(channels) - 1
        self.passes = nn.ModuleList(
            IDAUp(channels[level], channels[level + 1], count=top - level)
            for level in reversed(range(top))
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        coarse, pyramid = [maps[-1]], [maps[-1]]
        for aggregate, fine in zip(self.passes, maps[-2::-1], strict=True):
            coarse = [fine, *aggregate(fine, coarse)]
            pyramid.insert(0, coarse[-1])
        return pyramid


class IDAUp(nn.Module):
    """Folds `count` maps of half the resolution into a fine one, and gives every node's output."""

    def __init__(self, width: int, coarse_channels: int, count: int) -> None:
        super().__init__()
        self.lifts = nn.ModuleList(_lift(coarse_channels, width) for _ in range(count))
        self.nodes = nn.ModuleList(conv_bn_relu(2 * width, width, 3) for _ in range(count))

    def forward(self, fine: Tensor, coarse: list[Tensor]) -> list[Tensor]:
        outputs = []
        for lift, node, each in zip(self.lifts, self.nodes, coarse, strict=True):
            fine = node(torch.cat([fine, resize_to(lift(each), fine)], 1))
            outputs.append(fine)
        return outputs


def _lift(inputs: int, width: int) -> nn.Sequential:
    """To the finer map's width and size. The upsampling is learned, and starts as bilinear."""
    upsample = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1, groups=width, bias=False)
    with torch.no_grad():
        upsample.weight[:] = torch.outer(torch.tensor(BILINEAR), torch.tensor(BILINEAR))
    project = nn.Identity() if inputs == width else conv_bn_relu(inputs, width, 1)
    return nn.Sequential(project, upsample)
