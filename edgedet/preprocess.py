"""The resize that maps an image into a model's input, and its boxes back out."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.images import Image
from edgedet.manifest import Preprocessing


@dataclass(frozen=True)
class Placement:
    """An image's (width, height), and its size and top left corner in the input."""

    original: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int] = (0, 0)
    factor: float | None = None  # where the rule has one scale for both axes

    @classmethod
    def fit(
        cls, shape: tuple[int, ...], size: tuple[float, float], rounding: str = "nearest"
    ) -> "Placement":
        height, width = shape[:2]
        factor = _factor(shape, size)
        sides = (width * factor, height * factor)
        across, down = (max(round(x) if rounding == "nearest" else int(x), 1) for x in sides)
        return cls((width, height), (across, down))

    @classmethod
    @lru_cache(maxsize=64)  # A camera's frames are all alike.
    def by_rule(cls, shape: tuple[int, ...], rule: Preprocessing) -> "Placement":
        height, width = shape[:2]
        if rule.resize == "stretch":
            return cls((width, height), rule.size)
        resized, corner = cls.fit(shape, rule.size, rule.rounding).resized, (0, 0)
        if rule.resize == "centred-letterbox":
            corner = (rule.size[0] - resized[0]) // 2, (rule.size[1] - resized[1]) // 2
        factor = _factor(shape, rule.size) if rule.one_scale else None
        return cls((width, height), resized, corner, factor)

    @cached_property
    def scale(self) -> NDArray[np.float32]:
        """Input pixels per original pixel, for xyxy. Rounding makes the two axes differ."""
        if self.factor is not None:
            return np.full(4, self.factor, np.float32)
        x, y = self.resized[0] / self.original[0], self.resized[1] / self.original[1]
        return np.array([x, y, x, y], np.float32)

    def to_original(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        corner, least, most = self._limits
        return np.minimum(np.maximum((boxes - corner) / self.scale, least), most)

    @cached_property
    def _limits(self) -> tuple[NDArray[np.float32], ...]:
        return tuple(np.array([self.corner * 2, (0,) * 4, self.original * 2], np.float32))


def _factor(shape: tuple[int, ...], size: tuple[float, float]) -> float:
    return min(size[0] / shape[1], size[1] / shape[0])


def letterbox(image: Image, canvas: Image, rule: Preprocessing) -> Placement:
    """Resize straight into `canvas`, which is a runtime's own input buffer."""
    placement = Placement.by_rule(image.shape, rule)
    (left, top), (width, height) = placement.corner, placement.resized
    rows, right = canvas[top : top + height], left + width
    cv2.resize(image, (width, height), dst=rows[:, left:right], interpolation=cv2.INTER_LINEAR)
    for margin in (canvas[:top], rows[:, :left], rows[:, right:], canvas[top + height :]):
        if margin.size:
            margin.fill(rule.pad_value)
    return placement


def blank_batch(batch: int, rule: Preprocessing) -> Image:
    width, height = rule.size
    return np.full((batch, height, width, 3), rule.pad_value, np.uint8)
