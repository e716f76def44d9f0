"""From a dense head's predictions to a fixed number of regions of interest (RoIs)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from edgedet.boxes import iou, sides
from edgedet.models.features import Predictions
from edgedet.models.rois.geometry import Geometry, take

NMS_IOU = 0.7
LEAST_SIDE = 1e-3
# Even, so that a chain too long to settle keeps a spare box rather than losing a good one.
ROUNDS = 8
CANDIDATES_PER_ROI = 4
MOST_CANDIDATES = 1000

# Which of the usable [..., K] boxes [..., K, 4], sorted best first, survive NMS: 1 or 0 each.
Suppression = Callable[[Tensor, Tensor], Tensor]


class Proposals(NamedTuple):
    boxes: Tensor  # [B, R, 4], best first
    real: Tensor  # [B, R]; the rest only fill the fixed count


def unrolled_nms(boxes: Tensor, usable: Tensor) -> Tensor:
    """Cluster-NMS (Zheng et al., 2020): in each round, only the last one's survivors suppress.

    That converges on greedy NMS, by at least one link of every chain of overlaps a round.
    """
    rank = torch.arange(boxes.shape[-2], device=boxes.device)
    # Reshaped, since OpenVINO would run an Unsqueeze in BF16 and round the boxes.
    outer = boxes.shape[:-2]
    overlap = iou(boxes.reshape(*outer, -1, 1, 4), boxes.reshape(*outer, 1, -1, 4))
    # Negative, since OpenVINO turns a subtraction below into a copy of this table each round.
    vetoes = torch.where((overlap > NMS_IOU) & (rank[:, None] < rank), -1.0, 0.0)
    kept = start = usable.float()[..., None, :]
    for _ in range(ROUNDS):
        kept = (start + kept @ vetoes).relu()
    return kept.squeeze(-2)


def exact_nms(boxes: Tensor, usable: Tensor) -> Tensor:
    """Greedy NMS, which needs no K × K table but cannot be exported."""
    kept = torch.zeros(usable.shape, device=usable.device)
    for own, mask, row in zip(*(each.flatten(0, 1) for each in (boxes, usable, kept)), strict=True):
        places = mask.nonzero()[:, 0]
        row[places[nms(own[places], -places.float(), NMS_IOU)]] = 1
    return kept


def candidates_for(rois: int) -> int:
    """A level's boxes that enter NMS. The paper's 1,000 would cost more than a small network."""
    return min(MOST_CANDIDATES, CANDIDATES_PER_ROI * rois)


class Proposer(Geometry):
    """Each level's best `candidates`, suppressed within the level, then the best `count` of all."""

    def __init__(
        self,
        size: tuple[int, int],
        candidates: int,
        count: int,
        suppression: Suppression = unrolled_nms,
        least_score: float = 0.0,
    ) -> None:
        super().__init__()
        self.size, self.candidates, self.count = size, candidates, count
        self.suppression, self.least_score = suppression, least_score

    def forward(self, predictions: Predictions) -> Proposals:
        boxes, scores = self._best_by_level(predictions)
        boxes = boxes.clamp(min=0).minimum(torch.tensor(self.size * 2, device=boxes.device).float())
        usable = (scores > self.least_score) & (sides(boxes).amin(-1) >= LEAST_SIDE)
        merits = (scores * self.suppression(boxes, usable)).flatten(1)
        best, index = merits.topk(min(self.count, merits.shape[1]))
        return Proposals(take(boxes.flatten(1, 2), index), best > 0)

    def _best_by_level(self, predictions: Predictions) -> tuple[Tensor, Tensor]:
        """Boxes [B, L, K, 4] and scores [B, L, K]. A level with fewer is padded with zeros."""
        counts = predictions.priors.per_level
        most = min(self.candidates, max(counts))
        boxes, scores, start = [], [], 0
        for level in predictions.scores.amax(-1).split(counts, 1):
            best, index = level.topk(min(most, level.shape[1]))
            missing = most - best.shape[1]
            boxes.append(functional.pad(take(predictions.boxes, start + index), (0, 0, 0, missing)))
            scores.append(functional.pad(best, (0, missing)))
            start += level.shape[1]
        return torch.stack(boxes, 1), torch.stack(scores, 1)
