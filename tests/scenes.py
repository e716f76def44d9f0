"""Predictions and boxes to test assigners and losses on."""

import numpy as np
import torch

from edgedet.catalog import HEADS
from edgedet.designs.compose import Request
from edgedet.models.features import Level
from edgedet.presets import PRESETS
from edgedet.training.assigners import BACKGROUND, Targets
from tests.support import random_boxes

CLASSES = 3
DENSE_HEADS = [name for name, part in HEADS.parts.items() if "two-stage" not in part.traits]
TWO_STAGE_PRESETS = [name for name, each in PRESETS.items() if "rois" in each.options]
DENSE_PRESETS = [name for name in PRESETS if name not in TWO_STAGE_PRESETS]


def recipe_for(**options):
    return Request.of({"width": 16, "size": "128x96", **options}).design().recipe


def head_and_pyramid(recipe, batch):
    head = recipe.make("head", [Level(recipe.width, each) for each in recipe.strides], CLASSES)
    width, height = recipe.size
    pyramid = [
        torch.randn(batch, recipe.width, -(-height // stride), -(-width // stride))
        for stride in recipe.strides
    ]
    return head, pyramid


def random_predictions(recipe, seed, batch):
    """Through the head's own decoder, from raw maps that vary far more than a new head's."""
    torch.manual_seed(seed)
    head, pyramid = head_and_pyramid(recipe, batch)
    with torch.no_grad():
        levels = [
            maps._replace(
                logits=torch.randn_like(maps.logits) - 1,
                offsets=0.3 * torch.randn_like(maps.offsets),
            )
            for maps in head(pyramid)
        ]
        return head.decoder(recipe.anchor_factor)(levels)


def padded(boxes_by_image, rng):
    most = max(1, *map(len, boxes_by_image))
    boxes = torch.zeros(len(boxes_by_image), most, 4)
    labels = torch.full(boxes.shape[:2], BACKGROUND)
    for row, own in enumerate(boxes_by_image):
        boxes[row, : len(own)] = torch.tensor(own).reshape(-1, 4)
        labels[row, : len(own)] = torch.tensor(rng.integers(CLASSES, size=len(own)))
    return Targets(boxes, labels)


def random_targets(seed, batch, most=6):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, most + 1, size=batch)
    return padded([random_boxes(rng, count, extent=80) for count in counts], rng)
