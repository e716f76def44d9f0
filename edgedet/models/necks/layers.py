"""Layers that several necks share."""

from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    """Size-preserving and Xavier-initialised, as in FPN."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    nn.init.xavier_uniform_(layer.weight)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def resize_to(features: Tensor, target: Tensor) -> Tensor:
    """To a size rather than by a factor: odd sides and unpadded backbones do not halve evenly."""
    if features.shape[-2:] == target.shape[-2:]:
        return features
    return functional.interpolate(features, size=target.shape[-2:], mode="nearest")


class ExtraLevels(nn.Module):
    """P6 is a stride-2 3×3 on P5, and each further level another on the ReLU of the last."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(width, width, 3, stride=2) for _ in range(count))

    def forward(self, pyramid: list[Tensor]) -> list[Tensor]:
        extended = list(pyramid)
        for index, layer in enumerate(self.convs):
            extended.append(layer(extended[-1].relu() if index else extended[-1]))
        return extended
