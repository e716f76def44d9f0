"""A split's detections: finding them, and saving them for other tools."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from edgedet.boxes import to_xywh
from edgedet.datasets.dataset import Split
from edgedet.postprocess import Detections
from edgedet.predictor import Predictor
from edgedet.progress import Progress, track

# COCO's results format has no field for a mark, so ours is in the white space.
_OPENING = b"[ \t \n"


def detect_all(predictor: Predictor, split: Split, progress: Progress) -> list[Detections]:
    images = (sample.read() for sample in track(split.samples, "Scoring", progress))
    return in_classes_of(split, predictor.classes, (each for _, each in predictor.stream(images)))


def in_classes_of(
    split: Split, classes: Sequence[str], found: Iterable[Detections]
) -> list[Detections]:
    """With labels renumbered by name, from a model's `classes` to the dataset's."""
    index_of = {name: index for index, name in enumerate(split.classes)}
    renumbered = np.array([index_of.get(name, -1) for name in classes])
    kept = []
    for each in found:
        labels = renumbered[each.labels]
        known = labels >= 0
        kept.append(Detections(each.boxes[known], each.scores[known], labels[known]))
    return kept


def save_results(split: Split, found: Sequence[Detections], path: Path) -> None:
    """Detections in COCO's results format, with the dataset's own ids."""
    results = [
        {
            "image_id": sample.id,
            "category_id": split.category_ids[label],
            "bbox": box,
            "score": confidence,
        }
        for sample, each in zip(split.samples, found, strict=True)
        for box, confidence, label in zip(
            to_xywh(each.boxes).tolist(), each.scores.tolist(), each.labels.tolist(), strict=True
        )
    ]
    path.write_bytes(_OPENING + json.dumps(results).encode().removeprefix(b"["))


def is_saved_results(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
