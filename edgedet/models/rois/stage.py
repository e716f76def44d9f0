"""The whole second stage, with the outputs that a dense detector has."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgedet.models.features import Predictions
from edgedet.models.rois.geometry import Geometry, take
from edgedet.models.rois.head import CODING, RoiHead, Verdicts
from edgedet.models.rois.proposals import Proposals, Proposer, candidates_for

MOST_PAIRS = 1000


class Refined(NamedTuple):
    """The best N (box, class) pairs. Each row scores 0 for every class but its own."""

    boxes: Tensor  # [B, N, 4]
    scores: Tensor  # [B, N, C]


class SecondStage(nn.Module):
    def __init__(self, head: RoiHead, size: tuple[int, int], rois: int) -> None:
        super().__init__()
        self.propose = Proposer(size, candidates_for(rois), rois)
        self.head = head
        self.select = _Selector()

    def forward(self, pyramid: list[Tensor], predictions: Predictions) -> Refined:
        proposals = self.propose(predictions)
        return self.select(proposals, self.head(pyramid, proposals.boxes))


class _Selector(Geometry):
    """Boxes differ by class, so a row for every pair would hold R × C² scores."""

    def forward(self, proposals: Proposals, verdicts: Verdicts) -> Refined:
        batch, rois = proposals.real.shape
        offsets = verdicts.offsets.float().view(batch, rois, -1, 4)
        boxes = CODING.apply(offsets, proposals.boxes[:, :, None]).flatten(1, 2)
        chances = verdicts.logits.float().softmax(-1).view(batch, rois, -1)[..., 1:]
        chances = (chances * proposals.real.float()[..., None]).flatten(1)
        best, pairs = chances.topk(min(MOST_PAIRS, chances.shape[1]))

        classes = torch.arange(offsets.shape[2], device=pairs.device)
        labels = classes.repeat(rois).index_select(0, pairs.flatten()).view(batch, -1, 1)
        return Refined(take(boxes, pairs), best[..., None] * (labels == classes).float())
