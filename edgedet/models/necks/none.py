"""No neck to speak of, as in SSD (Liu et al., 2016)."""

from collections.abc import Sequence

from torch import Tensor, nn

from edgedet.models.features import Level
from edgedet.models.necks.layers import ExtraLevels, conv


class NoFusion(nn.Module):
    """SSD reads the raw maps. We project them to one width, so that any head fits."""

    def __init__(self, inputs: Sequence[Level], width: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.projections = nn.ModuleList(conv(level.channels, width, 1) for level in inputs)
        self.extra = ExtraLevels(width, width, len(strides) - len(inputs))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        projected = [project(each) for project, each in zip(self.projections, maps, strict=True)]
        return projected + self.extra(projected[-1])
