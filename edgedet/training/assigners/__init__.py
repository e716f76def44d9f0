"""Assigners decide which prior learns which box.

Each is called as `assigner(predictions, targets)` on a whole padded batch, in float32 and
without gradients, and returns an `Assignment`.
"""

from typing import NamedTuple, Protocol

from torch import Tensor

from edgedet.models.features import Predictions

BACKGROUND = -1
IGNORED = -2


class Targets(NamedTuple):
    """Padded to G ≥ 1 boxes per image. Padding has label BACKGROUND and an empty box."""

    boxes: Tensor  # [B, G, 4]
    labels: Tensor  # [B, G]

    @property
    def real(self) -> Tensor:
        return self.labels != BACKGROUND


class Pairs(NamedTuple):
    """P pairs of a box and a prior, as indices into B, G and N."""

    image: Tensor
    box: Tensor
    prior: Tensor

    @classmethod
    def where(cls, mask: Tensor) -> "Pairs":
        """Those set in [B, G, N], in that order."""
        return cls(*mask.nonzero(as_tuple=True))

    @classmethod
    def matched(cls, matches: Tensor) -> "Pairs":
        image, prior = (matches >= 0).nonzero(as_tuple=True)
        return cls(image, matches[image, prior], prior)

    def take(self, chosen: Tensor) -> "Pairs":
        return Pairs(self.image[chosen], self.box[chosen], self.prior[chosen])

    def of_boxes(self, values: Tensor) -> Tensor:
        """Each pair's entry in [B, G, ...]."""
        return values.flatten(0, 1).index_select(0, self.image * values.shape[1] + self.box)

    def of_priors(self, values: Tensor) -> Tensor:
        """Each pair's entry in [B, N, ...]."""
        return values.flatten(0, 1).index_select(0, self.image * values.shape[1] + self.prior)


class Assignment(NamedTuple):
    matches: Tensor  # [B, N]: an index into G, BACKGROUND or IGNORED
    # [B, N]: how good each match is, which weights its box loss and is its soft class target.
    quality: Tensor | None = None
    # What the box loss covers, if not the matches.
    regressed: Pairs | None = None


class Assigner(Protocol):
    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment: ...
