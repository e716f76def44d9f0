"""All that a profile keeps of an engine's accuracy."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from edgedet.accuracy.bootstrap import resampled_maps, resamples
from edgedet.accuracy.matches import match
from edgedet.accuracy.scores import Accuracy, score_by_class
from edgedet.accuracy.threshold import OperatingPoint, best_f1
from edgedet.datasets.dataset import Sample, Split
from edgedet.postprocess import Detections
from edgedet.records import Record

EXAMPLES = 6
MOST_EXAMPLE_BOXES = 40


class ClassScore(Record):
    objects: int
    ap: float


class Box(Record):
    xyxy: tuple[int, int, int, int]  # in original pixels
    name: str
    score: float | None = None  # A label has none.


class AccuracyDetail(Record):
    """What a report needs beyond the twelve scores."""

    # A hash of the images with their labels. Where two agree, their draws pair up.
    truth: str
    # Those that have objects, by name.
    classes: dict[str, ClassScore]
    # The mAP of each bootstrap resample.
    draws: Annotated[list[float], Field(min_length=1, repr=False)]
    # What the best F1's threshold finds in a few images, by the hash of each.
    examples: Annotated[dict[str, list[Box]], Field(repr=False)]


class Assessment(Record):
    accuracy: Accuracy
    best_f1: OperatingPoint | None
    detail: AccuracyDetail


def assess(split: Split, found: Sequence[Detections]) -> Assessment:
    accuracy, ap_of = score_by_class(split, found)
    # By content, so that neither names nor the order in a file change a resample.
    prints = _fingerprints(split)
    order = sorted(range(len(prints)), key=prints.__getitem__)
    ordered = replace(split, samples=[split.samples[index] for index in order])
    matches = match(ordered, [found[index] for index in order])
    objects, best = np.bincount(matches.object_labels), best_f1(matches)
    shown = [index for index in order if len(split.samples[index].labels)][:EXAMPLES]
    detail = AccuracyDetail(
        truth=_digest(*(prints[index] for index in order)),
        classes={
            split.classes[label]: ClassScore(objects=objects[label], ap=ap)
            for label, ap in ap_of.items()
        },
        draws=resampled_maps(matches, resamples(len(order))).round(7).tolist(),
        examples={
            split.hashes[index]: _boxes(found[index], split.classes, best) for index in shown
        },
    )
    return Assessment(accuracy=accuracy, best_f1=best, detail=detail)


def _fingerprints(split: Split) -> list[str]:
    def labels(sample: Sample) -> list[object]:
        names = (split.classes[label] for label in sample.labels)
        boxes = sample.xywh.astype(float).round(2).tolist()
        return [*sorted(zip(names, boxes, sample.crowds.tolist(), strict=True))]

    pairs = zip(split.hashes, split.samples, strict=True)
    return [content + _digest(*labels(sample)) for content, sample in pairs]


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _boxes(found: Detections, classes: Sequence[str], best: OperatingPoint | None) -> list[Box]:
    kept = np.flatnonzero(found.scores > (best.threshold if best else 0))[:MOST_EXAMPLE_BOXES]
    return [
        Box(
            xyxy=found.boxes[index].round().tolist(),
            name=classes[found.labels[index]],
            score=round(float(found.scores[index]), 2),
        )
        for index in kept
    ]
