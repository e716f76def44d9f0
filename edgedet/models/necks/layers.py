"""Layers that several necks share."""

from torch import Tensor, nn
from torch.nn import functional

MOST_GROUPS = 32


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    """Size-preserving and Xavier-initialised, as in FPN."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    nn.init.xavier_uniform_(layer.weight)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def conv_bn_relu(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def group_norm(width: int) -> nn.GroupNorm:
    """The papers' 32 groups, or fewer where they would be uneven or of one channel."""
    most = min(MOST_GROUPS, width // 2)
    return nn.GroupNorm(max(count for count in range(1, most + 1) if width % count == 0), width)


def resize_to(features: Tensor, target: Tensor) -> Tensor:
    """To a size rather than by a factor: odd sides and unpadded backbones do not halve evenly."""
    if features.shape[-2:] == target.shape[-2:]:
        return features
    return functional.interpolate(features, size=target.shape[-2:], mode="nearest")


class ExtraLevels(nn.Module):
    """P6 is a stride-2 3×3 on the given map, and each further level one on the ReLU of the last."""

    def __init__(self, inputs: int, width: int, count: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            conv(width if index else inputs, width, 3, stride=2) for index in range(count)
        )

    def forward(self, source: Tensor, added_to_first: Tensor | None = None) -> list[Tensor]:
        levels: list[Tensor] = []
        for layer in self.convs:
            if levels:
                levels.append(layer(levels[-1].relu()))
            else:
                first = layer(source)
                levels.append(first if added_to_first is None else first + added_to_first)
        return levels
