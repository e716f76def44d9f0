"""The one inference path: preprocess, run, postprocess."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from edgedet.errors import InputError
from edgedet.images import Image
from edgedet.manifest import ModelManifest
from edgedet.postprocess import Detections, Floats, select
from edgedet.preprocess import Placement, letterbox


class Runner(Protocol):
    """A loaded model, with an input buffer that it allocated once."""

    images: Image  # [B, H, W, 3]
    threads: int  # as the runtime reports them

    def run(self) -> tuple[Floats, Floats]:
        """Boxes [B, N, 4] and scores [B, N, C] for `images`, valid until the next run."""


@dataclass(frozen=True)
class Predictor:
    """Finds objects in RGB images. It reuses its buffers, so give each thread its own."""

    runner: Runner
    model: ModelManifest
    score_threshold: float

    def __post_init__(self) -> None:
        require_threshold(self.score_threshold)

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    def __call__(self, image: Image) -> Detections:
        return next(self.stream([image]))[1]

    def stream(self, images: Iterable[Image]) -> Iterator[tuple[Image, Detections]]:
        """Each image with its detections, filling whole batches where the engine has them."""
        remaining = iter(images)
        while batch := list(islice(remaining, self.model.batch)):
            placements = self.preprocess(batch)
            yield from zip(batch, self.postprocess(self.runner.run(), placements), strict=True)

    def preprocess(self, images: Sequence[Image]) -> list[Placement]:
        for image in images:
            # OpenCV would resize anything else into a new array, and leave the buffer stale.
            is_rgb = isinstance(image, np.ndarray) and image.shape[2:] == (3,)
            if not (is_rgb and image.dtype == np.uint8 and image.size):
                raise InputError("An image must be a uint8 RGB array of shape [H, W, 3].")
        return [
            letterbox(image, canvas, self.model.preprocessing)
            for image, canvas in zip(images, self.runner.images, strict=False)
        ]

    def postprocess(
        self, outputs: tuple[Floats, Floats], placements: Sequence[Placement]
    ) -> list[Detections]:
        return [
            select(boxes, scores, placement, self.model.postprocessing, self.score_threshold)
            for boxes, scores, placement in zip(*outputs, placements, strict=False)
        ]


def require_threshold(score_threshold: float) -> None:
    if not 0 <= score_threshold <= 1:
        raise InputError(f"The score threshold is {score_threshold}. Give one from 0 to 1.")
