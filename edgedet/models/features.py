"""How one stage describes its output to the next, and what a detector predicts."""

from typing import NamedTuple

from torch import Tensor


class Level(NamedTuple):
    channels: int
    stride: int


class Predictions(NamedTuple):
    """N priors, flattened by level, row and column. Boxes are float32 xyxy in input pixels."""

    boxes: Tensor  # [B, N, 4]
    logits: Tensor  # [B, N, C]
    priors: Tensor  # [N, 4]; a point is a stride-sized box
