"""Layers that dense heads share. Each is called with a map and its level's index."""

import math
from collections.abc import Callable

from torch import Tensor, nn

Factory = Callable[[], nn.Module]

# Every class starts at a probability of 0.01, or the background's loss would swamp the first steps.
CLASS_BIAS = -math.log(99)


class PerLevel(nn.ModuleList):
    """A layer for each level, or one that they all share."""

    def __init__(self, make: Factory, levels: int, shared: bool) -> None:
        super().__init__(make() for _ in range(1 if shared else levels))

    def at(self, level: int) -> nn.Module:
        return self[level % len(self)]

    def forward(self, features: Tensor, level: int) -> Tensor:
        return self.at(level)(features)


class Tower(nn.Module):
    """Convolution, norm and activation, `depth` times."""

    def __init__(
        self,
        depth: int,
        levels: int,
        shared: bool,
        conv: Factory,
        norm: Factory = nn.Identity,
        activation: Factory = nn.ReLU,
    ) -> None:
        super().__init__()
        # One BatchNorm for all levels would mix their statistics, and evaluate unlike it trained.
        shares_norm = shared and not isinstance(norm(), nn.BatchNorm2d)
        self.convs = nn.ModuleList(PerLevel(conv, levels, shared) for _ in range(depth))
        self.norms = nn.ModuleList(PerLevel(norm, levels, shares_norm) for _ in range(depth))
        self.activation = activation()

    def forward(self, features: Tensor, level: int) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            features = self.activation(norm(conv(features, level), level))
        return features


def conv(inputs: int, outputs: int, bias: float | None = 0.0, kernel: int = 3) -> nn.Conv2d:
    """Initialised as in RetinaNet. `bias` is its first value, or None for no bias."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias is not None)
    nn.init.normal_(layer.weight, std=0.01)
    if layer.bias is not None and bias is not None:
        nn.init.constant_(layer.bias, bias)
    return layer


def unnormalised(width: int) -> nn.Module:
    """He's initialisation: under the papers', four layers 64 wide shrink a signal 1,000-fold."""
    layer = conv(width, width)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer
