"""Assigners decide which prior learns which box.

Each is called as `assigner(predictions, targets)` on a whole padded batch, in float32 and
without gradients, and returns an `Assignment`.
"""

from typing import NamedTuple, Protocol

from torch import Tensor

from edgedet.models.features import Predictions

BACKGROUND = -1


class Targets(NamedTuple):
    """Padded to G ≥ 1 boxes per image. Padding has label BACKGROUND and an empty box."""

    boxes: Tensor  # [B, G, 4]
    labels: Tensor  # [B, G]


class Assignment(NamedTuple):
    matches: Tensor  # [B, N], an index into G or BACKGROUND
    quality: Tensor  # [B, N], the class score to learn, which also weights the box loss


class Assigner(Protocol):
    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment: ...
