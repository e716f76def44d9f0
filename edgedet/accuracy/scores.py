"""COCO's scores, by hotcoco."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from hotcoco import COCO, COCOeval
from numpy.typing import NDArray
from pydantic import Field

from edgedet.boxes import to_xywh
from edgedet.datasets.dataset import Split
from edgedet.postprocess import Detections
from edgedet.records import Record


class Accuracy(Record):
    """In COCO's order, from 0 to 1. A score is None where there is no object of that size."""

    map: Annotated[float, Field(ge=0, le=1)]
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


def score(split: Split, found: Sequence[Detections]) -> Accuracy:
    return score_by_class(split, found)[0]


def score_by_class(split: Split, found: Sequence[Detections]) -> tuple[Accuracy, dict[int, float]]:
    """With the AP of each class that has objects, by its index."""
    evaluation = evaluation_of(split, found)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summary_lines()  # fills `stats`, and unlike summarize() prints nothing
    scores = (float(value) if value >= 0 else None for value in evaluation.stats)
    by_class = evaluation.results(per_class=True)["per_class"]
    return (
        Accuracy.model_validate(dict(zip(Accuracy.model_fields, scores, strict=True))),
        dict(sorted((int(index), ap) for index, ap in by_class.items())),
    )


def maps_of_subsets(
    split: Split, found: Sequence[Detections], subsets: Sequence[NDArray[np.bool_]]
) -> list[float]:
    """The mAP of each choice of images, from one matching. With no objects it is 0."""
    ids = np.array(_image_numbers(split))
    slices = {str(index): ids[chosen].tolist() for index, chosen in enumerate(subsets)}
    evaluation = evaluation_of(split, found)
    evaluation.evaluate()
    scores = evaluation.slice_by(slices)
    return [max(float(scores[name]["AP"]), 0.0) for name in slices]


def evaluation_of(split: Split, found: Sequence[Detections]) -> COCOeval:
    """Yet to be run. Detections get ids from 1, in the order given."""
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
            "categories": [{"id": at + 1, "name": str(at)} for at in range(len(split.classes))],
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
    return COCOeval(truth, truth.load_res(np.concatenate(rows)), "bbox")


def _image_numbers(split: Split) -> list[int]:
    """COCO breaks ties between scores by image id. Ranks keep that order for any kind of id."""
    ids = [sample.id for sample in split.samples]
    ordered = sorted(ids, key=lambda id_: (isinstance(id_, str), id_))
    rank = {id_: number for number, id_ in enumerate(ordered, 1)}
    return [rank[id_] for id_ in ids]
