"""Which RoIs an RoI head learns from, and its loss, as in Faster R-CNN."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgedet.boxes import iou
from edgedet.models.rois.geometry import take
from edgedet.models.rois.head import CODING, Verdicts
from edgedet.models.rois.proposals import Proposals
from edgedet.training.assigners import BACKGROUND, IGNORED, Targets
from edgedet.training.sampling import subsample

POSITIVE_IOU = 0.5
POSITIVE_SHARE = 0.25


class Examples(NamedTuple):
    rois: Tensor  # [B, S, 4]
    labels: Tensor  # [B, S]: a class, BACKGROUND, or IGNORED where an image has too few
    boxes: Tensor  # [B, S, 4], what each positive should become


def choose_examples(proposals: Proposals, targets: Targets, count: int) -> Examples:
    """The true boxes join the proposals, so that there are positives from the first step."""
    rois = torch.cat([proposals.boxes, targets.boxes], 1)
    overlap, nearest = iou(rois[:, :, None], targets.boxes[:, None]).max(2)
    labels = take(targets.labels, nearest).where(overlap >= POSITIVE_IOU, BACKGROUND)
    labels = labels.where(torch.cat([proposals.real, targets.real], 1), IGNORED)
    labels = subsample(labels, count, POSITIVE_SHARE)
    chosen = labels.argsort(dim=1, descending=True, stable=True)[:, :count]
    boxes = take(targets.boxes, take(nearest, chosen))
    return Examples(take(rois, chosen), take(labels, chosen), boxes)


def roi_loss(verdicts: Verdicts, examples: Examples) -> Tensor:
    """Softmax cross-entropy, plus L1 on the true class's offsets, over the number of examples."""
    rois, labels, boxes = (each.flatten(0, 1) for each in examples)
    used, positive = labels != IGNORED, labels >= 0
    entropy = functional.cross_entropy(
        verdicts.logits[used].float(), labels[used] - BACKGROUND, reduction="sum"
    )
    offsets = verdicts.offsets.unflatten(1, (-1, 4))[positive, labels[positive]].float()
    error = (offsets - CODING.between(rois[positive], boxes[positive])).abs().sum()
    return (entropy + error) / used.sum().clamp(min=1)
