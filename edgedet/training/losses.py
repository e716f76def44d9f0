"""Class and box losses. The criterion weighs, sums and normalises them."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor
from torch.nn import functional

from edgedet.boxes import giou
from edgedet.models.features import Predictions
from edgedet.training.assigners import BACKGROUND, Pairs
from edgedet.training.sampling import highest


class ClassLoss(Protocol):
    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        """From logits and their targets [B, N, C] to each prior's loss [B, N]."""


class BoxLoss(Protocol):
    def __call__(self, predictions: Predictions, pairs: Pairs, boxes: Tensor) -> Tensor:
        """Each pair's loss [P], given its true box [P, 4]."""


def cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


def sigmoid_focal(logits: Tensor, wanted: Tensor, alpha: float = 0.25, gamma: float = 2) -> Tensor:
    """Elementwise, for targets of 0 and 1 (Lin et al., 2017)."""
    wrong = logits * (1 - 2 * wanted)
    entropy = functional.softplus(wrong)
    # Not a power of the probability, whose gradient at 0 is infinite for a gamma under 1.
    damping = (gamma * (wrong - entropy)).exp()
    return _balance(wanted, alpha) * damping * entropy


def giou_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    return 1 - giou(boxes, wanted)


class CrossEntropy:
    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        return cross_entropy(logits, wanted).sum(2)


@dataclass(frozen=True)
class BalancedCrossEntropy:
    alpha: float

    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        return (_balance(wanted, self.alpha) * cross_entropy(logits, wanted)).sum(2)


@dataclass(frozen=True)
class Focal:
    alpha: float
    gamma: float

    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        return sigmoid_focal(logits, wanted, self.alpha, self.gamma).sum(2)


class QualityFocal:
    """For targets anywhere from 0 to 1 (Li et al., 2020)."""

    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        return ((wanted - logits.sigmoid()).square() * cross_entropy(logits, wanted)).sum(2)


@dataclass(frozen=True)
class HardExampleMining:
    """The positives, and each image's worst negatives, as in SSD (Liu et al., 2016)."""

    negatives_per_positive: int = 3

    def __call__(self, logits: Tensor, wanted: Tensor, matches: Tensor) -> Tensor:
        losses = cross_entropy(logits, wanted).sum(2)
        is_positive = matches >= 0
        quota = self.negatives_per_positive * is_positive.sum(1, keepdim=True)
        return losses * (is_positive | highest(losses.detach(), matches == BACKGROUND, quota))


class Giou:
    def __call__(self, predictions: Predictions, pairs: Pairs, boxes: Tensor) -> Tensor:
        return giou_loss(pairs.of_priors(predictions.boxes), boxes)


@dataclass(frozen=True)
class SmoothL1:
    """On the head's own offsets. A beta of 0 is plain L1."""

    beta: float = 0.0

    def __call__(self, predictions: Predictions, pairs: Pairs, boxes: Tensor) -> Tensor:
        wanted = predictions.coding.encode(boxes, predictions.priors, pairs.prior)
        offsets = pairs.of_priors(predictions.offsets)
        return functional.smooth_l1_loss(offsets, wanted, reduction="none", beta=self.beta).sum(1)


def _balance(wanted: Tensor, alpha: float) -> Tensor:
    return (1 - alpha) + (2 * alpha - 1) * wanted
