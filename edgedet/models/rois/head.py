"""The RoI head of Faster R-CNN with FPN (Lin et al., 2017): two fully connected layers."""

from typing import NamedTuple

from torch import Tensor, nn

from edgedet.models.heads.coding import Deltas
from edgedet.models.rois.poolers import HIDDEN, Pooler

CODING = Deltas(weights=(10, 10, 5, 5))


class Verdicts(NamedTuple):
    """On P RoIs, for C classes."""

    logits: Tensor  # [P, 1 + C], the background's first
    offsets: Tensor  # [P, C × 4]


class RoiHead(nn.Module):
    def __init__(self, pooler: Pooler, classes: int) -> None:
        super().__init__()
        self.pooler = pooler
        self.second = pooler.layer(HIDDEN)
        self.logits = _output(1 + classes, deviation=0.01)
        self.offsets = _output(classes * 4, deviation=0.001)

    def forward(self, maps: list[Tensor], rois: Tensor) -> Verdicts:
        features = self.second(self.pooler(maps, rois))
        return Verdicts(self.logits(features), self.offsets(features))


def _output(count: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(HIDDEN, count)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer
