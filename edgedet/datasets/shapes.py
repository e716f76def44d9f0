"""`shapes`: a generated set with objects at many scales, so that necks have work to do."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.boxes import area, iou, to_xywh
from edgedet.datasets.dataset import Dataset, Sample, Split
from edgedet.images import Image

NAME = "shapes"
_COUNTS = {"train": 512, "val": 96, "test": 96}
_FRAMES = ((320, 240), (240, 320), (320, 320))
_LOG_SIDES = (math.log(14), math.log(170))
_MOST_OBJECTS = 8


def _polygon(corners: int, inner_radius: float = 1.0) -> NDArray[np.float64]:
    """A regular polygon or star, stretched to fill the unit square."""
    angles = np.arange(corners) * 2 * np.pi / corners - np.pi / 2
    radii = np.where(np.arange(corners) % 2, inner_radius, 1.0)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    return np.asarray((points - points.min(axis=0)) / np.ptp(points, axis=0))


_OUTLINES = {
    "ellipse": _polygon(48),
    "rectangle": np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]),
    "triangle": _polygon(3),
    "star": _polygon(10, inner_radius=0.45),
}


@dataclass(frozen=True)
class _Scene:
    seed: tuple[int, int]
    frame: tuple[int, int]
    boxes: NDArray[np.float64]
    labels: NDArray[np.intp]


def shapes() -> Dataset:
    splits = {split: generate(split, count) for split, count in _COUNTS.items()}
    return Dataset(NAME, list(_OUTLINES), splits)


def generate(split: str, count: int) -> Split:
    samples = [_sample(list(_COUNTS).index(split), number) for number in range(count)]
    return Split(NAME, split, samples, list(_OUTLINES), list(range(1, len(_OUTLINES) + 1)))


def _sample(split_seed: int, number: int) -> Sample:
    scene = _lay_out((split_seed, number))
    return Sample(
        id=number + 1,
        content=f"{NAME}:{split_seed}:{number}".encode,
        read=partial(_draw, scene),
        xywh=to_xywh(scene.boxes),
        labels=scene.labels,
        areas=area(scene.boxes),
        crowds=np.zeros(len(scene.labels), bool),
        frame=scene.frame,
    )


def _lay_out(seed: tuple[int, int]) -> _Scene:
    rng = np.random.default_rng(seed)
    frame = _FRAMES[rng.integers(len(_FRAMES))]
    count = rng.integers(2, _MOST_OBJECTS + 1)
    sides = np.exp(rng.uniform(*_LOG_SIDES, (count, 1))) * rng.uniform(0.8, 1.25, (count, 2))
    corners = rng.uniform(0, 1, (count, 2)) * (frame - sides)
    boxes = np.hstack([corners, corners + sides]).round()
    # Drop each box that touches an earlier one: a hidden object would be a wrong label.
    boxes = boxes[~np.tril(iou(boxes[:, None], boxes), -1).any(axis=1)]
    return _Scene(seed, frame, boxes, rng.integers(len(_OUTLINES), size=len(boxes), dtype=np.intp))


def _draw(scene: _Scene) -> Image:
    rng = np.random.default_rng([*scene.seed, 1])
    clouds = rng.integers(20, 120, (5, 5, 3), dtype=np.uint8)
    image = np.asarray(cv2.resize(clouds, scene.frame, interpolation=cv2.INTER_CUBIC), np.uint8)
    outlines = list(_OUTLINES.values())
    for box, label in zip(scene.boxes, scene.labels, strict=True):
        # OpenCV's corners are pixel centres, given here in sixteenths.
        points = box[:2] + outlines[label] * (box[2:] - box[:2] - 1)
        colour = rng.permutation([rng.integers(190, 256), *rng.integers(0, 256, 2)]).tolist()
        cv2.fillPoly(image, [(points * 16).round().astype(np.int32)], colour, cv2.LINE_AA, shift=4)
    return image
