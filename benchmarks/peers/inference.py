"""From a decoded image to its boxes, against YOLO26n's OpenVINO INT8 export and `predict`."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import cv2
import numpy as np

import edgedet
from benchmarks.peers.field import INT8, PEER_HEADS, PEER_SIZE, Field, Frames
from benchmarks.peers.race import Race, in_ms, timed
from edgedet.defaults import SCORING_THRESHOLD, SHOWING_THRESHOLD
from edgedet.measure.latency import Stopwatch

ROUNDS = 9
FRAME_SIZES = ((640, 480), (1920, 1080), (3840, 2160))
FRAMES = 16


def default_detector(field: Field) -> Iterator[str]:
    title = f"Default detector, {field.minutes:g} minutes, against YOLO26n ({field.peer_head})"
    yield from _end_to_end(field, field.engine, title)
    for split in ("val", "test") if "test" in field.dataset.splits else (None,):
        out = field.work / f"profile-{split or 'val'}.json"
        row = edgedet.profile(field.engine, data=field.dataset, split=split, out=out)
        yield (
            f"  At threshold {SCORING_THRESHOLD}, on {row.protocol.images.split}: "
            f"mAP {row.accuracy.map:.3f} in {row.latency_ms.total.p50:.2f} ms, after "
            f"{row.manifest.model.recipe.steps} steps"
        )


def same_weights(field: Field) -> Iterator[str]:
    """With no guard on INT8, since the peer's export has none."""
    weights, head = field.peer_weights, field.peer_head
    engine = field.work / f"{weights.stem}-{head}-imported-int8"
    if not engine.exists():
        theirs, ours = field.work / "theirs.onnx", field.work / "imported.onnx"
        options = {"format": "onnx", "imgsz": PEER_SIZE, "nms": PEER_HEADS[head]}
        field.yolo.call("export", weights=weights, out=theirs, **options)
        edgedet.import_model(theirs, out=ours)
        edgedet.build_engine(ours, data=field.dataset, max_drop=1, out=engine, **INT8)
    yield from _end_to_end(field, engine, f"YOLO26n ({head}) imported, against its own export")


def around_the_engine(field: Field) -> Iterator[str]:
    """By each library's own clocks, which leave out the rest of the peer's `predict`."""
    with edgedet.open_engine(field.engine) as predictor:
        for size in FRAME_SIZES:
            images = [cv2.resize(each, size) for each in field.photos.images[:FRAMES]]
            frames = Frames.saved(images, field.work / "{}x{}.npz".format(*size))

            def ours(frames: Frames = frames) -> float:
                watch = Stopwatch(predictor, frames.images)
                watch.warm_up(2, 0)
                watch.time(len(frames.images))
                return (
                    median(np.add(watch.timings["preprocess"], watch.timings["postprocess"])) / 1e3
                )

            def theirs(frames: Frames = frames) -> float:
                return field.peer_predicts(frames)["around"]

            race = Race.run(ours, theirs, ROUNDS)
            frames.file.unlink()
            yield race.line("Pre- and post-processing of {}×{}".format(*size), in_ms)


def _end_to_end(field: Field, engine: Path, title: str) -> Iterator[str]:
    images, their_boxes = field.photos.images, field.peer_predicts(field.photos)["boxes"]
    with edgedet.open_engine(engine, score_threshold=SHOWING_THRESHOLD) as predictor:
        our_boxes = fmean(len(predictor(each).scores) for each in images)
        race = Race.run(
            lambda: median([timed(predictor, each) for each in [*images[:2], *images]][2:]),
            lambda: field.peer_predicts(field.photos)["total"],
            ROUNDS,
        )
    yield race.line(title, in_ms)
    yield (
        f"  At threshold {SHOWING_THRESHOLD}: {our_boxes:.1f} boxes an image "
        f"against {their_boxes:.1f}"
    )
