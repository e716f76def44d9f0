"""From a decoded image to its boxes, against YOLO26n's OpenVINO INT8 export and `predict`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median

import cv2
import numpy as np

import edgedet
from benchmarks.peers.field import Field, Frames, busy_threshold
from benchmarks.peers.race import Race, boxes_line, in_ms, timed
from edgedet.defaults import SCORING_THRESHOLD, SHOWING_THRESHOLD
from edgedet.measure.latency import Stopwatch

ROUNDS = 9
FRAME_SIZES = ((640, 480), (1920, 1080), (3840, 2160))
FRAMES = 16


def default_detector(field: Field) -> Iterator[str]:
    title = f"Default detector, {field.minutes:g} minutes, against YOLO26n ({field.peer_head})"
    yield from _end_to_end(field, field.engine, SHOWING_THRESHOLD, title)
    for split in ("val", "test") if "test" in field.dataset.splits else (None,):
        out = field.work / f"profile-{split or 'val'}.json"
        row = edgedet.profile(field.engine, data=field.dataset, split=split, out=out)
        yield (
            f"  At threshold {SCORING_THRESHOLD}, on {row.protocol.images.split}: "
            f"mAP {row.accuracy.map:.3f} in {row.latency_ms.total.p50:.2f} ms, after "
            f"{row.manifest.model.recipe.steps} steps"
        )


def same_weights(field: Field) -> Iterator[str]:
    engine = field.imported_engine
    title = f"YOLO26n ({field.peer_head}) imported, against its own export"
    yield from _end_to_end(field, engine, busy_threshold(engine, field.photos.images), title)


def around_the_engine(field: Field) -> Iterator[str]:
    """With the same weights, by each library's own clocks, which flatter the peer."""
    for size in FRAME_SIZES:
        images = [cv2.resize(each, size) for each in field.photos.images[:FRAMES]]
        frames = Frames.saved(images, field.work / "{}x{}.npz".format(*size))
        race = _race_around(field, frames)
        frames.file.unlink()
        yield race.line("Pre- and post-processing of {}×{}".format(*size), in_ms)


def _race_around(field: Field, frames: Frames) -> Race:
    def ours() -> float:
        watch = Stopwatch(predictor, frames.images)
        watch.warm_up(2, 0)
        watch.time(len(frames.images))
        return median(np.add(watch.timings["preprocess"], watch.timings["postprocess"])) / 1e3

    threshold = busy_threshold(field.imported_engine, frames.images)
    with edgedet.open_engine(field.imported_engine, score_threshold=threshold) as predictor:
        return Race.run(ours, lambda: field.peer_predicts(frames, threshold)["around"], ROUNDS)


def _end_to_end(field: Field, engine: Path, threshold: float, title: str) -> Iterator[str]:
    images, theirs = field.photos.images, partial(field.peer_predicts, field.photos, threshold)
    with edgedet.open_engine(engine, score_threshold=threshold) as predictor:
        counts = fmean(len(predictor(each).scores) for each in images), theirs()["boxes"]
        race = Race.run(
            lambda: median([timed(predictor, each) for each in [*images[:2], *images]][2:]),
            lambda: theirs()["total"],
            ROUNDS,
        )
    yield race.line(title, in_ms)
    yield boxes_line(threshold, *counts)
