"""Task-aligned assignment, from TOOD (Feng et al., 2021)."""

from dataclasses import dataclass

import torch

from edgedet.boxes import centres, iou
from edgedet.models.features import Predictions
from edgedet.training.assigners import BACKGROUND, Assignment, Targets


@dataclass(frozen=True)
class TaskAligned:
    """Each box takes the `top` points inside it, by score^alpha × IoU^beta.

    We depart from the paper twice. Its beta of 6 and 13 points suit long schedules; a gentler
    beta over fewer points learns faster in short ones. And a box thinner than the finest stride
    counts as that wide in the inside test, or at small input sizes it could hold no point at all.
    """

    alpha: float = 1.0
    beta: float = 2.0
    top: int = 7

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        priors, boxes = predictions.priors, targets.boxes
        finest_stride = (priors[:, 2] - priors[:, 0]).min()
        reach = (boxes[..., 2:] - boxes[..., :2]).clamp(min=finest_stride) / 2
        points, middles = centres(priors), centres(boxes)
        inside = (targets.labels != BACKGROUND)[..., None]  # grows to [B, G, N]
        for axis in range(2):
            offsets = (points[:, axis] - middles[..., axis, None]).abs()
            inside = inside & (offsets < reach[..., axis, None])

        # Few pairs pass that test, so the costly part runs on them alone.
        image, box, prior = pairs = inside.nonzero(as_tuple=True)
        pair_overlap = iou(boxes[image, box], predictions.boxes[image, prior])
        pair_score = predictions.logits[image, prior, targets.labels[image, box]].sigmoid()
        pair_alignment = pair_score**self.alpha * pair_overlap**self.beta

        outside = torch.full_like(inside, -1.0, dtype=boxes.dtype)
        top = min(self.top, len(priors))
        alignment, chosen = outside.index_put(pairs, pair_alignment).topk(top)  # [B, G, top]
        overlap = outside.index_put_(pairs, pair_overlap).gather(2, chosen)

        # A point that several boxes chose goes to the one it overlaps most.
        best_overlap, owner = outside.fill_(-1).scatter_(2, chosen, overlap).max(dim=1)
        own_index = torch.arange(boxes.shape[1], device=boxes.device)[:, None]
        won = (overlap >= 0) & (owner.gather(1, chosen.flatten(1)).view_as(chosen) == own_index)

        alignment, overlap = alignment * won, overlap * won
        tiny = torch.finfo(alignment.dtype).tiny
        share = alignment / alignment.amax(2, keepdim=True).clamp(min=tiny)
        quality = share * overlap.amax(2, keepdim=True)
        return Assignment(
            matches=owner.where(best_overlap >= 0, BACKGROUND),
            quality=torch.zeros_like(best_overlap).scatter_add_(
                1, chosen.flatten(1), quality.flatten(1)
            ),
        )
