"""Which detections found an object, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgedet.accuracy.scores import evaluation_of
from edgedet.datasets.dataset import Split
from edgedet.postprocess import Detections

# COCO's limit, for one class in one image.
MOST_DETECTIONS = 100


@dataclass(frozen=True)
class Matches:
    """Detections by class, then best first. Equal scores go by image, as in COCO.

    An image is its index in the split. Objects are by class too, and leave out crowds.
    """

    images: NDArray[np.intp]
    labels: NDArray[np.intp]
    scores: NDArray[np.float64]
    # Both are [IoU threshold, detection]. What lies on a crowd is ignored, and no hit.
    hits: NDArray[np.bool_]
    ignored: NDArray[np.bool_]
    object_images: NDArray[np.intp]
    object_labels: NDArray[np.intp]


def match(split: Split, found: Sequence[Detections]) -> Matches:
    images = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])
    labels = np.concatenate([each.labels for each in found])
    scores = np.concatenate([each.scores for each in found]).astype(np.float64)

    # hotcoco's matches take 7 kB for each (image, class), so those that can only miss stay out.
    may_hit = [
        np.isin(each.labels, sample.labels)
        for sample, each in zip(split.samples, found, strict=True)
    ]
    evaluation = evaluation_of(split, list(map(_only, found, may_hit)))
    params = evaluation.params
    params.areaRng, params.areaRngLbl = params.areaRng[:1], params.areaRngLbl[:1]
    evaluation.evaluate()
    places = np.flatnonzero(np.concatenate(may_hit))
    matched, ignored = np.zeros((2, len(params.iouThrs), len(scores)), bool)
    for cell in filter(None, evaluation.eval_imgs):
        own = places[np.array(cell["dtIds"], np.intp) - 1]
        matched[:, own], ignored[:, own] = cell["dtMatched"], cell["dtIgnore"]

    order = np.lexsort((-scores, labels, images))
    cells = (images * len(split.classes) + labels)[order]
    order = order[np.arange(len(order)) - np.searchsorted(cells, cells) < MOST_DETECTIONS]
    order = order[np.lexsort((-scores[order], labels[order]))]

    objects = [sample.labels[~sample.crowds] for sample in split.samples]
    object_labels = np.concatenate(objects)
    by_class = np.argsort(object_labels)
    return Matches(
        images=images[order],
        labels=labels[order],
        scores=scores[order],
        hits=(matched & ~ignored)[:, order],
        ignored=ignored[:, order],
        object_images=np.repeat(np.arange(len(objects)), list(map(len, objects)))[by_class],
        object_labels=object_labels[by_class],
    )


def _only(found: Detections, kept: NDArray[np.bool_]) -> Detections:
    return Detections(found.boxes[kept], found.scores[kept], found.labels[kept])
