"""Assignment by anchor IoU, from Faster R-CNN (Ren et al., 2015) and RetinaNet."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from edgedet.boxes import iou
from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import BACKGROUND, IGNORED, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import box_numbers, highest_in_group, touching, winners


@dataclass(frozen=True)
class MaxIou:
    """Each anchor takes the box that it overlaps most. Between the thresholds it is ignored.

    Each box also promotes its own best anchors, if they overlap it at all and by `least_iou`. It
    can "claim" them, as in MMDetection, or they "keep-argmax", their own best box, as in
    torchvision.
    """

    positive_iou: float = 0.5
    background_iou: float = 0.4
    low_quality: Literal["claim", "keep-argmax"] | None = "claim"
    least_iou: float = 0.0

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        pairs, overlap, promotes = self._contenders(predictions.priors, targets)
        nearest = winners(pairs, overlap, predictions)
        matches = torch.full_like(nearest, BACKGROUND)
        doubtful = pairs.take(overlap >= self.background_iou)
        matches[doubtful.image, doubtful.prior] = IGNORED
        positive = pairs.take((overlap >= self.positive_iou) | promotes)
        matches[positive.image, positive.prior] = positive.of_priors(nearest)
        if self.low_quality == "claim":
            claims = pairs.take(promotes)
            last_claim = winners(claims, claims.box, predictions)
            matches = last_claim.where(last_claim != BACKGROUND, matches)
        return Assignment(matches)

    def _contenders(self, priors: Priors, targets: Targets) -> tuple[Pairs, Tensor, Tensor]:
        """The pairs that can decide an anchor, their IoUs, and which are promotions."""
        anchors = priors.boxes.view(-1, priors.per_cell, 4)
        hulls = torch.cat([anchors[..., :2].amin(1), anchors[..., 2:].amax(1)], -1)
        cells = Pairs.where(touching(targets, hulls))
        # Coordinates first in memory, so that the arithmetic runs along unbroken rows.
        planes = anchors.permute(2, 0, 1).contiguous().index_select(1, cells.prior)
        overlap = iou(cells.of_boxes(targets.boxes)[:, None], planes.permute(1, 2, 0))

        best = highest_in_group(overlap.amax(1), box_numbers(cells, targets), targets.real.numel())
        may_promote = (best > 0) & (best >= self.least_iou) & (self.low_quality is not None)
        promotes = overlap == best.where(may_promote, -1)[:, None]
        row, anchor = promotes.nonzero(as_tuple=True)
        is_promoted = promotes.new_zeros(len(targets.boxes), *anchors.shape[:2])
        is_promoted[cells.image[row], cells.prior[row], anchor] = True

        matters = (overlap >= self.background_iou) | cells.of_priors(is_promoted)
        row, anchor = matters.nonzero(as_tuple=True)
        image, box, cell = cells.take(row)
        pairs = Pairs(image, box, cell * priors.per_cell + anchor)
        return pairs, overlap[row, anchor], promotes[row, anchor]
