"""Assignment by anchor IoU, from Faster R-CNN (Ren et al., 2015) and RetinaNet."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from edgedet.boxes import area, centres, iou
from edgedet.models.features import Predictions, Priors
from edgedet.training.assigners import BACKGROUND, IGNORED, Assignment, Pairs, Targets
from edgedet.training.assigners.pairs import touching, winners

# So that rounding cannot rule out a pair that lies exactly on a threshold.
SLACK = 0.999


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
            return Assignment(last_claim.where(last_claim != BACKGROUND, matches))
        # These anchors' own best boxes may overlap them too little to be among the contenders.
        image, _, prior = pairs.take(overlap < self.background_iou)
        rivals = iou(targets.boxes[image], predictions.priors.boxes[prior, None])
        matches[image, prior] = rivals.argmax(1)
        return Assignment(matches)

    def _contenders(self, priors: Priors, targets: Targets) -> tuple[Pairs, Tensor, Tensor]:
        """The pairs that can decide an anchor, their IoUs, and which are promotions.

        A search for high IoUs is cheap, so it widens only for the boxes that it found none for.
        """
        anchors = priors.boxes.view(-1, priors.per_cell, 4)
        # Coordinates first in memory, so that the arithmetic runs along unbroken rows.
        planes = anchors.permute(2, 0, 1).contiguous()
        images, places = targets.real.nonzero(as_tuple=True)
        found = []
        for floor in (self.background_iou, self.background_iou / 3, 0):
            boxes = targets.boxes[images, places]
            box, cell = _may_reach(floor, boxes, anchors).nonzero(as_tuple=True)
            overlap = iou(boxes[box, None], planes.index_select(1, cell).permute(1, 2, 0))
            best = boxes.new_zeros(len(boxes)).scatter_reduce_(0, box, overlap.amax(1), "amax")
            is_settled = best >= floor
            may_promote = is_settled & (best > 0) & (best >= self.least_iou)
            promotes = overlap == best.where(may_promote & bool(self.low_quality), -1)[box, None]
            row, anchor = ((overlap >= self.background_iou) | promotes).nonzero(as_tuple=True)
            pairs = images[box[row]], places[box[row]], cell[row] * priors.per_cell + anchor
            found.append((*pairs, overlap[row, anchor], promotes[row, anchor]))
            images, places = images[~is_settled], places[~is_settled]
        *indices, overlap, promotes = map(torch.cat, zip(*found, strict=True))
        return Pairs(*indices), overlap, promotes


def _may_reach(floor: float, boxes: Tensor, anchors: Tensor) -> Tensor:
    """[G, cells]: whether a box could have an IoU of `floor` with any of a cell's anchors.

    Two such boxes have areas within that ratio, and still meet when shrunk by that share.
    """
    share = SLACK * floor
    boxes_within, anchors_within = (
        each.lerp(centres(each).tile(2), share) for each in (boxes, anchors)
    )
    hulls = torch.cat([anchors_within[..., :2].amin(1), anchors_within[..., 2:].amax(1)], -1)
    labels = torch.zeros(1, len(boxes), dtype=torch.long, device=boxes.device)
    (mask,) = touching(Targets(boxes_within[None], labels), hulls)
    mask &= area(boxes)[:, None] >= share * area(anchors).amin(1)
    mask &= share * area(boxes)[:, None] <= area(anchors).amax(1)
    return mask
