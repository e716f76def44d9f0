"""Training views: zoomed, shifted, flipped and tinted images, alone or four to a mosaic."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.boxes import area
from edgedet.images import Image

ZOOM = (0.7, 1.4)
MOSAIC_SHARE = 0.5
BRIGHTNESS = 0.3
TINT = 0.08
LEAST_VISIBLE_SHARE = 0.25
LEAST_SIDE = 1.0

Corners = NDArray[np.float32]
Labels = NDArray[np.intp]


@dataclass(frozen=True)
class Labelled:
    image: Image
    boxes: Corners
    labels: Labels
    # Input pixels per pixel of `image`, as the deployed model would see it.
    scale: float = 1.0


def training_view(
    draw: Callable[[], Labelled], size: tuple[int, int], pad_value: int, rng: np.random.Generator
) -> Labelled:
    width, height = size
    canvas = np.full((height, width, 3), pad_value, np.uint8)
    columns, rows = [0, width], [0, height]
    if rng.random() < MOSAIC_SHARE:
        columns.insert(1, round(width * rng.uniform(0.25, 0.75)))
        rows.insert(1, round(height * rng.uniform(0.25, 0.75)))
    tiles = [
        _paste(draw(), canvas, (left, top, right, bottom), rng)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]
    boxes, labels = zip(*tiles, strict=True)
    return Labelled(canvas, np.concatenate(boxes), np.concatenate(labels))


def _paste(
    source: Labelled, canvas: Image, tile: tuple[int, int, int, int], rng: np.random.Generator
) -> tuple[Corners, Labels]:
    """Draw a random part of `source` into a tile of the canvas, and return its boxes there."""
    zoom = source.scale * np.exp(rng.uniform(*np.log(ZOOM)))
    height, width = source.image.shape[:2]
    size = np.maximum(np.round(np.array([width, height]) * zoom), 1).astype(int)
    image = cv2.resize(source.image, size.tolist())
    boxes = source.boxes * np.tile(size / (width, height), 2)
    if rng.random() < 0.5:
        image = cv2.flip(image, 1)
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]

    start, end = np.array(tile[:2]), np.array(tile[2:])
    origin = start + np.round(rng.random(2) * (end - start - size)).astype(int)
    low, high = np.maximum(origin, start), np.minimum(origin + size, end)
    (left, top), (right, bottom) = low - origin, high - origin
    gains = rng.uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS) * rng.uniform(1 - TINT, 1 + TINT, 3)
    table = (np.arange(256)[:, None, None] * gains).clip(max=255).astype(np.uint8)
    canvas[low[1] : high[1], low[0] : high[0]] = cv2.LUT(image[top:bottom, left:right], table)

    boxes += np.tile(origin, 2)
    clipped = boxes.clip(np.tile(low, 2), np.tile(high, 2))
    kept = (area(clipped) >= LEAST_VISIBLE_SHARE * area(boxes)) & (
        clipped[:, 2:] - clipped[:, :2] >= LEAST_SIDE
    ).all(axis=1)
    return clipped[kept].astype(np.float32), source.labels[kept]
