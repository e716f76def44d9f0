"""Feature Pyramid Networks (Lin et al., 2017)."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import ExtraLevels, conv, resize_to


class FPN(nn.Module):
    """P6 comes from "p5", as in FCOS, or from "c5", as in RetinaNet."""

    def __init__(
        self,
        inputs: Sequence[Level],
        width: int,
        strides: Sequence[int],
        p6_from: str = "p5",
        layer: Callable[[int, int, int], nn.Module] = conv,
    ) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(layer(level.channels, width, 1) for level in inputs)
        self.outputs = nn.ModuleList(layer(width, width, 3) for _ in inputs)
        self.extends_backbone = p6_from == "c5"
        source = inputs[-1].channels if self.extends_backbone else width
        self.extra = ExtraLevels(source, width, len(strides) - len(inputs))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        pyramid = self.top_down(self.project(maps))
        return pyramid + self.extend(maps[-1], pyramid[-1])

    def project(self, maps: list[Tensor]) -> list[Tensor]:
        return [lateral(each) for lateral, each in zip(self.laterals, maps, strict=True)]

    def top_down(self, laterals: list[Tensor]) -> list[Tensor]:
        sums = list(laterals)
        for level in reversed(range(len(sums) - 1)):
            sums[level] = sums[level] + resize_to(sums[level + 1], sums[level])
        return [output(each) for output, each in zip(self.outputs, sums, strict=True)]

    def extend(self, c5: Tensor, p5: Tensor, added_to_p6: Tensor | None = None) -> list[Tensor]:
        return self.extra(c5 if self.extends_backbone else p5, added_to_p6)
