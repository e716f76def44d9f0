"""BatchNorm statistics for finished weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


def estimate_batch_norm(detector: nn.Module, batches: Iterable[Tensor]) -> None:
    """Measure them afresh in every layer that is in training mode, then leave that mode.

    The running ones belong to the unaveraged weights, and lag badly in a short run.
    """
    norms = [
        each for each in detector.modules() if isinstance(each, nn.BatchNorm2d) and each.training
    ]
    detector.eval()
    for layer in norms:
        layer.reset_running_stats()
        layer.momentum = None  # a plain mean over the batches
        layer.train()
    with torch.no_grad():
        for images in batches:
            detector(images)
    detector.eval()
