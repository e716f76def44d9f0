"""COCO's twelve scores, and the threshold with the best F1."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from hotcoco import COCO, COCOeval
from numpy.typing import NDArray

from edgedet.boxes import to_xywh
from edgedet.datasets.dataset import Split
from edgedet.postprocess import Detections
from edgedet.predictor import Predictor
from edgedet.progress import Progress, track
from edgedet.records import Record

# COCO's results format has no field for a mark, so ours is in the white space.
_OPENING = b"[ \t \n"


class Accuracy(Record):
    """In COCO's order, from 0 to 1. A score is None where there is no object of that size."""

    map: float
    map50: float
    map75: float
    small: float | None
    medium: float | None
    large: float | None
    recall1: float
    recall10: float
    recall100: float
    recall_small: float | None
    recall_medium: float | None
    recall_large: float | None


class OperatingPoint(Record):
    """What a score threshold gives, over all classes, at an IoU of 0.5."""

    threshold: float
    f1: float
    precision: float
    recall: float


class AccuracyDetail(Record):
    """What a report needs beyond the twelve scores."""

    objects: int


class Assessment(Record):
    accuracy: Accuracy
    best_f1: OperatingPoint | None
    detail: AccuracyDetail


def assess(split: Split, found: Sequence[Detections]) -> Assessment:
    detail = AccuracyDetail(objects=sum(len(sample.labels) for sample in split.samples))
    return Assessment(accuracy=score(split, found), best_f1=best_f1(split, found), detail=detail)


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


def score(split: Split, found: Sequence[Detections]) -> Accuracy:
    evaluation = _match(split, found)
    evaluation.accumulate()
    evaluation.summary_lines()  # fills `stats`, and unlike summarize() prints nothing
    scores = (float(value) if value >= 0 else None for value in evaluation.stats)
    return Accuracy.model_validate(dict(zip(Accuracy.model_fields, scores, strict=True)))


def maps_of_subsets(
    split: Split, found: Sequence[Detections], subsets: Sequence[NDArray[np.bool_]]
) -> list[float]:
    """The mAP of each choice of images, from one matching. With no objects it is 0."""
    ids = np.array(_image_numbers(split))
    slices = {str(index): ids[chosen].tolist() for index, chosen in enumerate(subsets)}
    scores = _match(split, found).slice_by(slices)
    return [max(float(scores[name]["AP"]), 0.0) for name in slices]


def best_f1(split: Split, found: Sequence[Detections]) -> OperatingPoint | None:
    """None where nothing was found. Detections must score over the threshold, as everywhere."""
    evaluation = _match(split, found)
    every_size = evaluation.params.areaRng[0]
    cells = [each for each in evaluation.eval_imgs if each and each["aRng"] == list(every_size)]
    objects = sum(each["gtIgnore"].count(False) for each in cells)
    detections = [
        (confidence, is_hit)
        for each in cells
        for confidence, is_hit, is_ignored in zip(
            each["dtScores"], each["dtMatched"][0], each["dtIgnore"][0], strict=True
        )
        if not is_ignored
    ]
    if not (detections and objects):
        return None
    scores, is_hit = np.array(sorted(detections, reverse=True)).T
    hits, counts = is_hit.cumsum(), np.arange(1, len(scores) + 1)
    # No threshold can part equal scores.
    below = np.append(scores[1:], np.nextafter(np.float32(scores[-1]), np.float32(0)))
    f1 = 2 * hits / (counts + objects) * (scores > below)
    best = int(f1.argmax())
    return OperatingPoint(
        threshold=_roundest(below[best], scores[best]),
        f1=f1[best],
        precision=hits[best] / counts[best],
        recall=hits[best] / objects,
    )


def _roundest(low: float, high: float) -> float:
    """A number of few digits from `low` up to, but not at, `high`."""
    candidates = (round((low + high) / 2, digits) for digits in range(2, 7))
    return float(next((each for each in candidates if low <= np.float32(each) < high), low))


def _image_numbers(split: Split) -> list[int]:
    """COCO breaks ties between scores by image id. Ranks keep that order for any kind of id."""
    ids = [sample.id for sample in split.samples]
    ordered = sorted(ids, key=lambda id_: (isinstance(id_, str), id_))
    rank = {id_: number for number, id_ in enumerate(ordered, 1)}
    return [rank[id_] for id_ in ids]


def _match(split: Split, found: Sequence[Detections]) -> COCOeval:
    numbers = zip(split.samples, _image_numbers(split), strict=True)
    rank = {sample.id: number for sample, number in numbers}
    annotations = [
        {
            "image_id": rank[sample.id],
            "category_id": label + 1,
            "bbox": box,
            "area": area,
            "iscrowd": int(crowd),
        }
        for sample in split.samples
        for box, label, area, crowd in zip(
            sample.xywh.tolist(),
            sample.labels.tolist(),
            sample.areas.tolist(),
            sample.crowds,
            strict=True,
        )
    ]
    truth = COCO(
        {
            "images": [{"id": number, "width": 0, "height": 0} for number in rank.values()],
            "categories": [{"id": id_, "name": name} for id_, name in enumerate(split.classes, 1)],
            "annotations": [{"id": id_, **each} for id_, each in enumerate(annotations, 1)],
        }
    )
    rows = [
        np.column_stack(
            [
                np.full(len(each.scores), rank[sample.id]),
                to_xywh(each.boxes),
                each.scores,
                each.labels + 1,
            ]
        )
        for sample, each in zip(split.samples, found, strict=True)
    ]
    evaluation = COCOeval(truth, truth.load_res(np.concatenate(rows)), "bbox")
    evaluation.evaluate()
    return evaluation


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
