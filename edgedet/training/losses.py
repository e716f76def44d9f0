"""Elementwise losses. The criterion sums and normalises them."""

from torch import Tensor
from torch.nn import functional

from edgedet.boxes import giou


def quality_focal(logits: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss (Li et al., 2020), for targets anywhere from 0 to 1."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (targets - logits.sigmoid()).square() * entropy


def giou_loss(boxes: Tensor, targets: Tensor) -> Tensor:
    return 1 - giou(boxes, targets)
