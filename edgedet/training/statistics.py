"""BatchNorm statistics for finished weights."""

from collections.abc import Collection

import torch
from torch import nn

from edgedet.datasets.dataset import Split
from edgedet.manifest import Preprocessing
from edgedet.models.detector import Detector
from edgedet.preprocess import blank_batch, letterbox
from edgedet.recipe import Recipe

IMAGES = 256


def estimate_batch_norm(
    detector: Detector, split: Split, recipe: Recipe, frozen: Collection[nn.Module] = ()
) -> None:
    """Measure them afresh, on images as deployment will see them.

    The running ones belong to the unaveraged weights and to augmented crops, and lag badly in
    a short run.
    """
    detector.eval()
    norms = [
        layer
        for layer in detector.modules()
        if isinstance(layer, nn.BatchNorm2d) and layer not in frozen
    ]
    for layer in norms:
        layer.reset_running_stats()
        layer.momentum = None  # a plain mean over the batches
        layer.train()

    rule = Preprocessing(size=recipe.size)
    batch = blank_batch(recipe.batch, rule)
    samples = split.spread(IMAGES)
    device = next(detector.parameters()).device
    for first in range(0, len(samples), recipe.batch):
        for offset, canvas in enumerate(batch):
            letterbox(samples[(first + offset) % len(samples)].read(), canvas, rule)
        with torch.no_grad():
            detector(torch.from_numpy(batch).to(device))
    detector.eval()
