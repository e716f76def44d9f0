"""Adaptive Training Sample Selection (Zhang et al., 2020)."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from edgedet.boxes import centres, iou
from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import distances_to_sides, winners

INSIDE_MARGIN = 0.01


@dataclass(frozen=True)
class Atss:
    """Each box sets its own IoU threshold, from the anchors of the `top` nearest cells a level."""

    top: int = 9

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        priors = predictions.priors
        image, box = targets.real.nonzero(as_tuple=True)
        boxes = targets.boxes[image, box, None]
        candidates = self._nearest(centres(boxes), priors)

        overlap = iou(boxes, priors.boxes[candidates])
        mean = overlap.mean(1, keepdim=True)
        variance = (overlap - mean).square().sum(1, keepdim=True) / (overlap.shape[1] - 1)
        is_inside = distances_to_sides(priors.points[candidates], boxes).amin(-1) > INSIDE_MARGIN
        row, column = ((overlap >= mean + variance.sqrt()) & is_inside).nonzero(as_tuple=True)
        pairs = Pairs(image[row], box[row], candidates[row, column])
        return Assignment(winners(pairs, overlap[row, column], predictions))

    def _nearest(self, middles: Tensor, priors: Priors) -> Tensor:
        """From centres [M, 1, 2] to the indices of their candidates, [M, candidates]."""
        first_anchors = []
        for start, end in pairwise([0, *accumulate(priors.per_level)]):
            x, y = priors.points[start : end : priors.per_cell].T.contiguous()
            squared = (middles[..., 0] - x).square_().add_((middles[..., 1] - y).square_())
            cells = squared.topk(min(self.top, len(x)), largest=False).indices
            first_anchors.append(start + cells * priors.per_cell)
        anchors = torch.arange(priors.per_cell, device=middles.device)
        return (torch.cat(first_anchors, 1)[..., None] + anchors).flatten(1)
