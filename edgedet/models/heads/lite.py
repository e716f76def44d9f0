"""`lite`: the least that an anchor-free head can be.

Each level has its own 3×3 convolution, BatchNorm and ReLU, which fold into one INT8 kernel. Two
1×1 convolutions then give class logits and the distances from the cell's centre to the box's
sides. There is no GroupNorm, exponential or distribution over bins to lose precision in.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgedet.models.features import Level, Predictions

PRIOR_PROBABILITY = 0.01
# Raw outputs of 0 give a box four strides wide, so the first assignments already overlap.
DISTANCE_UNIT = 2.0


class LiteHead(nn.Module):
    def __init__(self, levels: Sequence[Level], classes: int) -> None:
        super().__init__()
        self.strides = [level.stride for level in levels]
        self.branches = nn.ModuleList(_Branch(level.channels, classes) for level in levels)

    def forward(self, pyramid: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        return [branch(each) for branch, each in zip(self.branches, pyramid, strict=True)]

    def decoder(self) -> nn.Module:
        return _Decoder(self.strides)


class _Branch(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )
        self.logits = _output(width, classes, -math.log(1 / PRIOR_PROBABILITY - 1))
        self.distances = _output(width, 4, 0.0)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tower(features)
        # BF16 would round a box's sides to whole pixels and more.
        with torch.autocast(features.device.type, enabled=False):
            features = features.float()
            return self.logits(features), self.distances(features)


class _Decoder(nn.Module):
    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides

    def forward(self, maps: list[tuple[Tensor, Tensor]]) -> Predictions:
        logits, distances = (
            torch.cat([_rows(each) for each in kind], 1) for kind in zip(*maps, strict=True)
        )
        grids = [_grid(each, stride) for (each, _), stride in zip(maps, self.strides, strict=True)]
        centres, outward = (torch.cat(kind) for kind in zip(*grids, strict=True))
        reach = outward * DISTANCE_UNIT
        return Predictions(
            boxes=(centres + reach) + distances * reach, logits=logits, priors=centres + outward / 2
        )


def _output(width: int, channels: int, bias: float) -> nn.Conv2d:
    layer = nn.Conv2d(width, channels, 1)
    nn.init.normal_(layer.weight, std=0.01)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, bias)
    return layer


def _rows(features: Tensor) -> Tensor:
    """[B, C, H, W] to [B, HW, C]."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def _grid(features: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Each cell's centre as xyxy, and a step of one stride outward for each side."""
    height, width = features.shape[-2:]
    rows, columns = (
        (torch.arange(count, device=features.device, dtype=torch.float32) + 0.5) * stride
        for count in (height, width)
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    step = torch.full_like(x, stride)
    return (
        torch.stack([x, y, x, y], -1).flatten(0, 1),
        torch.stack([-step, -step, step, step], -1).flatten(0, 1),
    )
