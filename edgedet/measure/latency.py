"""Timing the inference path, one call at a time."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from statistics import median

import cv2

from edgedet.datasets.dataset import Split
from edgedet.host import this_host
from edgedet.images import Image
from edgedet.predictor import Predictor

MOST_IMAGES = 128
MOST_IMAGE_BYTES = 256 * 2**20


def timing_images(split: Split) -> list[Image]:
    """Decoded ahead, since latency starts from an image in memory."""
    images, size = [], 0
    for image in split.spread(MOST_IMAGES).images():
        images.append(image)
        size += image.nbytes
        if size > MOST_IMAGE_BYTES:
            break
    return images


class Stopwatch:
    """Calls one loaded engine on images in turn. `timings` has each stage's milliseconds."""

    def __init__(self, predictor: Predictor, images: Sequence[Image]) -> None:
        self.predictor = predictor
        self.timings: dict[str, list[float]] = defaultdict(list)
        # The calls that show it each image once.
        self.calls_per_pass = math.ceil(len(images) / predictor.model.batch)
        # Warming up has its own, so that it moves no image out of the timed passes.
        self._timed, self._untimed = cycle(images), cycle(images)

    def warm_up(self, calls: int, seconds: float) -> float:
        """For at least as long as both. It gives the seconds that a call took."""
        took: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(took) < calls or time.perf_counter() < deadline:
            took.append(sum(self._call(self._untimed).values()) / 1e3)
        return median(took)

    def call(self) -> None:
        """Keep nothing."""
        self._call(self._untimed)

    def time(self, calls: int) -> None:
        for _ in range(calls):
            stages = self._call(self._timed) | self.predictor.runner.gpu_times()
            for stage, milliseconds in stages.items():
                self.timings[stage].append(milliseconds)

    def _call(self, feed: Iterator[Image]) -> dict[str, float]:
        predictor = self.predictor
        batch = list(islice(feed, predictor.model.batch))
        start = time.perf_counter_ns()
        placements = predictor.preprocess(batch)
        prepared = time.perf_counter_ns()
        outputs = predictor.runner.run()
        computed = time.perf_counter_ns()
        if not predictor.model.is_trained:  # Its detections would mean nothing.
            return {"engine": (computed - prepared) / 1e6}
        predictor.postprocess(outputs, placements)
        end = time.perf_counter_ns()
        return {
            "preprocess": (prepared - start) / 1e6,
            "engine": (computed - prepared) / 1e6,
            "postprocess": (end - computed) / 1e6,
        }


@contextmanager
def resizing_on(threads: int | None) -> Iterator[None]:
    """Hold OpenCV to the engine's threads. It is the whole process's setting, so is put back."""
    callers_threads = cv2.getNumThreads()
    cv2.setNumThreads(min(callers_threads, threads or this_host().cores))
    try:
        yield
    finally:
        cv2.setNumThreads(callers_threads)
