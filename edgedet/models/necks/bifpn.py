"""BiFPN, from EfficientDet (Tan et al., 2020).

Pooling pads symmetrically, where the authors' TensorFlow code pads only right and below.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgedet.models.features import Level
from edgedet.models.necks.layers import resize_to


class BiFPN(nn.Module):
    def __init__(
        self, inputs: Sequence[Level], width: int, strides: Sequence[int], repeats: int
    ) -> None:
        super().__init__()
        self.extra_levels = len(strides) - len(inputs)
        self.extra = _projection(inputs[-1].channels, width) if self.extra_levels else nn.Identity()
        raw = [level.channels for level in inputs]
        self.layers = nn.ModuleList(
            _Layer(len(strides), width, raw if index == 0 else []) for index in range(repeats)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        pyramid = list(maps)
        for index in range(self.extra_levels):
            pyramid.append(_pool(pyramid[-1] if index else self.extra(maps[-1])))
        for layer in self.layers:
            pyramid = layer(pyramid)
        return pyramid


class _Layer(nn.Module):
    """One top-down and one bottom-up pass. `raw` gives the channels of unprojected inputs."""

    def __init__(self, levels: int, width: int, raw: Sequence[int]) -> None:
        super().__init__()

        def edge(level: int) -> nn.Module:
            return _projection(raw[level], width) if level < len(raw) else nn.Identity()

        top = levels - 1
        # Every edge from a backbone map has its own projection.
        self.top_down_edges = nn.ModuleList(edge(level) for level in range(levels))
        self.bottom_up_edges = nn.ModuleList(edge(level) for level in range(1, levels))
        self.top_down = nn.ModuleList(_Node(2, width) for _ in range(top))
        self.bottom_up = nn.ModuleList(
            _Node(2 if level == top else 3, width) for level in range(1, levels)
        )

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        top = len(inputs) - 1
        middle = [edge(each) for edge, each in zip(self.top_down_edges, inputs, strict=True)]
        for level in reversed(range(top)):
            above = resize_to(middle[level + 1], middle[level])
            middle[level] = self.top_down[level]([middle[level], above])

        outputs = [middle[0]]
        for level, (edge, node) in enumerate(
            zip(self.bottom_up_edges, self.bottom_up, strict=True), start=1
        ):
            across = [] if level == top else [middle[level]]
            below = resize_to(_pool(outputs[-1]), inputs[level])
            outputs.append(node([edge(inputs[level]), *across, below]))
        return outputs


class _Node(nn.Module):
    """Fast normalised fusion, then SiLU and a separable convolution."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        self.pointwise = _projection(width, width)

    def forward(self, maps: list[Tensor]) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        fused = maps[0] * shares[0]
        for index in range(1, len(maps)):
            fused = fused + maps[index] * shares[index]
        return self.pointwise(self.depthwise(functional.silu(fused)))


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.01)
    )


def _pool(features: Tensor) -> Tensor:
    return functional.max_pool2d(features, kernel_size=3, stride=2, padding=1)
