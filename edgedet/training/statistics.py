"""BatchNorm statistics for finished weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def measuring_batch_norm(*models: nn.Module) -> Iterator[list[nn.BatchNorm2d]]:
    """The layers in training mode measure theirs afresh from the block's calls, then leave it.

    The running ones belong to the unaveraged weights, and lag badly in a short run.
    """
    everything = nn.ModuleList(models)
    norms = [x for x in everything.modules() if isinstance(x, nn.BatchNorm2d) and x.training]
    everything.eval()
    for layer in norms:
        layer.reset_running_stats()
        layer.momentum = None  # a plain mean over the batches
        layer.train()
    with torch.no_grad():
        yield norms
    everything.eval()
