"""The residual feature augmentation of AugFPN (Guo et al., 2020).

The paper's other two parts are in `training/supervision.py` and `models/rois/poolers.py`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgedet.models.features import Level
from edgedet.models.necks.fpn import FPN
from edgedet.models.necks.layers import conv

POOLED_TENTHS = (1, 2, 3)


class AugFPN(FPN):
    def __init__(
        self, inputs: Sequence[Level], width: int, strides: Sequence[int], p6_from: str
    ) -> None:
        super().__init__(inputs, width, strides, p6_from)
        self.contexts = nn.ModuleList(conv(inputs[-1].channels, width, 1) for _ in POOLED_TENTHS)
        self.fusion = AdaptiveSpatialFusion(len(POOLED_TENTHS), width)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        *finer, top = self.project(maps)
        residual = self.residual(maps[-1])
        pyramid = self.top_down([*finer, top + residual])
        return pyramid + self.extend(maps[-1], pyramid[-1], residual.mean((2, 3), keepdim=True))

    def residual(self, c5: Tensor) -> Tensor:
        """Context at three coarse scales, to make up for what C5's projection loses."""
        size = c5.shape[-2:]
        contexts = [
            project(average_pool(c5, *(max(1, side * tenths // 10) for side in size)))
            for project, tenths in zip(self.contexts, POOLED_TENTHS, strict=True)
        ]
        return self.fusion(
            [functional.interpolate(x, size, mode="bilinear", align_corners=True) for x in contexts]
        )


class AdaptiveSpatialFusion(nn.Module):
    """A sum of maps, each under its own sigmoid gate per pixel."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(
            conv(count * width, width, 1), nn.ReLU(), conv(width, count, 3), nn.Sigmoid()
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        gates = self.gates(torch.cat(maps, 1)).split(1, dim=1)
        first, *others = (each * gate for each, gate in zip(maps, gates, strict=True))
        return sum(others, first)


def average_pool(features: Tensor, height: int, width: int) -> Tensor:
    """Adaptive pooling as a product with a constant: ONNX has no operator for uneven bins."""
    down, across = (
        _bin_weights(side, bins, features.device)
        for side, bins in zip(features.shape[-2:], (height, width), strict=True)
    )
    weights = (down[:, None, :, None] * across[:, None]).reshape(-1, height * width)
    return (features.flatten(2) @ weights).unflatten(2, (height, width))


def _bin_weights(side: int, bins: int, device: torch.device) -> Tensor:
    """[side, bins]: each input's share of each bin."""
    spans = [range(index * side // bins, -(-(index + 1) * side // bins)) for index in range(bins)]
    shares = [[(place in span) / len(span) for span in spans] for place in range(side)]
    return torch.tensor(shares, device=device)
