"""The peer's side. It runs without edgedet, and answers each line of JSON with another."""

import json
import os
import shutil
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean, median
from time import perf_counter

import numpy as np
import ultralytics
from ultralytics import YOLO

DESIGN = "yolo26n.yaml"
# Whatever saves it time. amp=True would download a model to check itself on.
TRAINING = {
    **{"device": "cpu", "cache": "ram", "deterministic": False, "amp": False, "pretrained": False},
    **{"plots": False, "val": False, "warmup_epochs": 0, "exist_ok": True},
}


def versions() -> str:
    return f"Ultralytics {ultralytics.__version__}"


def train(data: str, size: int, minutes: float, out: str) -> None:
    model = YOLO(DESIGN)
    model.train(data=data, imgsz=size, time=minutes / 60, batch=8, nbs=8, **TRAINING)
    shutil.copy(model.trainer.last, out)


def seconds_per_batch(
    data: str, size: int, batch: int, warm: int, timed: int, amp: object
) -> float:
    class Done(Exception):
        pass

    def note(_: object) -> None:
        ends.append(perf_counter())
        if len(ends) == warm + timed:
            raise Done

    ends, model = [], YOLO(DESIGN)
    model.add_callback("on_train_batch_end", note)
    with suppress(Done):
        model.train(data=data, imgsz=size, batch=batch, **TRAINING | {"amp": amp})
    return (ends[-1] - ends[warm - 1]) / timed


def export(weights: str, out: str, **options: object) -> None:
    Path(YOLO(weights).export(**options)).replace(out)


def export_and_validate(weights: str, data: str, imgsz: int, **options: object) -> None:
    exported = YOLO(weights).export(data=data, imgsz=imgsz, **options)
    YOLO(exported, task="detect").val(data=data, imgsz=imgsz, batch=1, plots=False, exist_ok=True)
    shutil.rmtree(exported)


def predict(model: str, images: str, size: int, threshold: float) -> dict[str, float]:
    """Median seconds, from `predict` to its boxes and in its own stages, and the mean count."""
    loaded, totals, arounds, counts = _loaded(model), [], [], []
    for image in [*_images(images)[:2], *_images(images)]:
        start = perf_counter()
        (found,) = loaded.predict(image, imgsz=size, conf=threshold, verbose=False)
        totals.append(perf_counter() - start)
        arounds.append((found.speed["preprocess"] + found.speed["postprocess"]) / 1e3)
        counts.append(len(found.boxes))
    return {"total": median(totals[2:]), "around": median(arounds[2:]), "boxes": fmean(counts[2:])}


@lru_cache
def _loaded(model: str) -> YOLO:
    return YOLO(model, task="detect")


@lru_cache(maxsize=1)
def _images(file: str) -> list[np.ndarray]:
    """In BGR, as it wants them."""
    return [image[..., ::-1].copy() for image in np.load(file).values()]


if __name__ == "__main__":
    # The libraries print too.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](**arguments)), file=replies, flush=True)
