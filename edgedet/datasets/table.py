"""What every reader gives: each split's labels in columns, and all that is wrong with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgedet.datasets.dataset import LazySamples, Sample
from edgedet.datasets.problems import Problem
from edgedet.images import read_header, read_image

# A reader packs each box as these numbers. An area of 0 is the box's own.
# Its place is its line, or else minus its position in COCO's annotations, counted from 1.
COLUMNS = ("x", "y", "width", "height", "area", "crowd", "label", "place")
LABEL = COLUMNS.index("label")
BEYOND_ANY_IMAGE = 1e9


@dataclass(eq=False, repr=False)
class Table(LazySamples):
    ids: Sequence[int | str]
    images: list[str]
    files: list[str]  # where each image's labels are written
    sizes: NDArray[np.int64]  # [images, 2], as labelled; 0 until the header is read, if unstated
    counts: NDArray[np.intp]  # of each image's boxes
    rows: NDArray[np.float64]  # [boxes, COLUMNS], in the order of the images
    category_ids: Sequence[int | str]
    is_relative: bool = False  # whether boxes are in shares of their image's size

    def __post_init__(self) -> None:
        self._ends = self.counts.cumsum()

    def __len__(self) -> int:
        return len(self.images)

    def sample(self, index: int) -> Sample:
        image, end = self.images[index], self._ends[index]
        if not self.sizes[index].all():
            self.sizes[index] = read_header(image).upright
        width, height = self.sizes[index].tolist()
        xywh, areas, crowds, labels = self.unpack(
            self.rows[end - self.counts[index] : end], self.sizes[index]
        )
        read = partial(read_image, image, (width, height))
        content = Path(image).read_bytes
        return Sample(self.ids[index], content, read, xywh, labels, areas, crowds, (width, height))

    def unpack(
        self, rows: NDArray[np.float64], sizes: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_], NDArray[np.intp]]:
        """Boxes in pixels, areas, crowds and labels."""
        xywh = rows[:, :4] * (np.tile(sizes, 2) if self.is_relative else 1)
        areas = np.where(rows[:, 4] != 0, rows[:, 4], xywh[:, 2] * xywh[:, 3])
        return xywh, areas, rows[:, 5] != 0, rows[:, LABEL].astype(np.intp)

    def owners(self) -> NDArray[np.intp]:
        """The image of each box."""
        return np.repeat(np.arange(len(self)), self.counts)

    def frames(self) -> NDArray[np.float64]:
        """For each box, the size of its image in the box's own units. Infinite where unknown."""
        known = np.where(self.sizes.all(axis=1, keepdims=True), self.sizes, math.inf)
        return np.repeat(np.ones_like(known) if self.is_relative else known, self.counts, axis=0)


@dataclass(frozen=True)
class Reading:
    format: str
    root: str
    classes: list[str]
    tables: dict[str, Table]
    problems: list[Problem]


def joined(packed: Sequence[bytes]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Counts and rows, from the bytes of each image's rows."""
    counts = np.array([len(each) for each in packed], np.intp) // (8 * len(COLUMNS))
    return counts, np.frombuffer(bytearray().join(packed)).reshape(-1, len(COLUMNS))


def around(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The box around x, y, x, y, …"""
    xs, ys = points[::2], points[1::2]
    left, top = min(xs), min(ys)
    return left, top, max(xs) - left, max(ys) - top


def turned(box: Sequence[float], degrees: float) -> tuple[float, float, float, float]:
    """The upright box around one that CVAT has turned about its centre."""
    x, y, width, height = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = width * cos + height * sin, width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down


def ids_for(
    classes: Sequence[str], known: dict[str, int] | dict[str, int | str]
) -> list[int | str]:
    """A split's own id for each class, and unused ones for the classes that it lacks."""
    spare = max((each for each in known.values() if isinstance(each, int)), default=0) + 1
    return [known.get(name, spare + index) for index, name in enumerate(classes)]
