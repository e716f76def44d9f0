"""Feature Pyramid Networks (Lin et al., 2017)."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import ExtraLevels, conv, resize_to


class FPN(nn.Module):
    """Extra levels come from P5, as in FCOS."""

    def __init__(
        self,
        inputs: Sequence[Level],
        width: int,
        strides: Sequence[int],
        layer: Callable[[int, int, int], nn.Module] = conv,
    ) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(layer(level.channels, width, 1) for level in inputs)
        self.outputs = nn.ModuleList(layer(width, width, 3) for _ in inputs)
        self.extra = ExtraLevels(width, len(strides) - len(inputs))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        top_down = [lateral(each) for lateral, each in zip(self.laterals, maps, strict=True)]
        for level in reversed(range(len(top_down) - 1)):
            top_down[level] = top_down[level] + resize_to(top_down[level + 1], top_down[level])
        smoothed = [output(each) for output, each in zip(self.outputs, top_down, strict=True)]
        return self.extra(smoothed)
