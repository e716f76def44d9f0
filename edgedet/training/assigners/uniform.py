"""Uniform matching, from YOLOF (Chen et al., 2021)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from edgedet.boxes import centres, iou, sides
from edgedet.models.features import Predictions
from edgedet.training.assigners import BACKGROUND, IGNORED, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import predicted_iou, touching, winners


@dataclass(frozen=True)
class Uniform:
    """Every box, whatever its size, picks its `top` nearest predictions and anchors."""

    top: int = 4
    least_anchor_iou: float = 0.15
    most_background_iou: float = 0.7

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        anchors = predictions.priors.boxes
        nearest = [self._nearest(targets.boxes, each) for each in (predictions.boxes, anchors)]
        # Labels are written by rank, predictions before anchors, then by box. The last one stands.
        picks = torch.stack(nearest, 2)  # [B, top, 2, G]
        image, rank, kind, box = targets.real[:, None, None].expand_as(picks).nonzero(as_tuple=True)
        pairs = Pairs(image, box, picks[image, rank, kind, box])
        last = winners(pairs, torch.arange(len(box), device=box.device), predictions)

        matches = torch.full_like(last, BACKGROUND)
        hits = Pairs.where(touching(targets, predictions.boxes))
        hits = hits.take(predicted_iou(hits, predictions, targets) > self.most_background_iou)
        matches[hits.image, hits.prior] = IGNORED
        fits = iou(pairs.of_boxes(targets.boxes), anchors[pairs.prior]) >= self.least_anchor_iou
        stands = pairs.box == pairs.of_priors(last)
        matches[image[stands], pairs.prior[stands]] = box.where(fits, IGNORED)[stands]
        return Assignment(matches, regressed=pairs.take(fits))

    def _nearest(self, boxes: Tensor, others: Tensor) -> Tensor:
        """[B, top, G], by L1 distance in centre and size. Ties are common: the first wins."""
        ours, theirs = (torch.cat([centres(each), sides(each)], -1) for each in (boxes, others))
        distances = torch.cdist(ours, theirs.expand(len(boxes), -1, -1), p=1)
        ranks = []
        for _ in range(self.top):
            ranks.append(distances.min(2).indices)
            distances.scatter_(2, ranks[-1][..., None], math.inf)
        return torch.stack(ranks, 1)
