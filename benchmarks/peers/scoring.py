"""COCO's twelve scores for 5,000 images, from arrays in memory, against pycocotools."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.bootstrap import made_up
from benchmarks.peers.field import Field
from benchmarks.peers.race import Race, in_seconds, timed
from edgedet.accuracy import score
from edgedet.boxes import to_xywh

ROUNDS = 3
IMAGES, CLASSES = 5000, 80


def against_pycocotools(_: Field) -> Iterator[str]:
    """Its inputs are put in its own form before the clock starts, and ours after."""
    split, found = made_up(IMAGES, CLASSES)
    boxes = [
        {"image_id": each.id, "category_id": label, "bbox": box, "area": area, "iscrowd": crowd}
        for each in split.samples
        for label, box, area, crowd in zip(
            *(x.tolist() for x in (each.labels, each.xywh, each.areas, each.crowds)), strict=True
        )
    ]
    annotations = {
        "info": {},
        "images": [{"id": each.id} for each in split.samples],
        "categories": [{"id": number} for number in range(CLASSES)],
        "annotations": [{"id": number, **each} for number, each in enumerate(boxes, 1)],
    }
    rows = np.concatenate(
        [
            np.column_stack([np.full(len(x.scores), each.id), to_xywh(x.boxes), x.scores, x.labels])
            for each, x in zip(split.samples, found, strict=True)
        ]
    )
    maps = {}

    def ours() -> None:
        maps["ours"] = score(split, found).map

    def theirs() -> None:
        with redirect_stdout(io.StringIO()):
            truth = COCO()
            truth.dataset = annotations
            truth.createIndex()
            evaluation = COCOeval(truth, truth.loadRes(rows), "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        maps["theirs"] = evaluation.stats[0]

    race = Race.run(lambda: timed(ours), lambda: timed(theirs), ROUNDS)
    yield race.line(f"Scoring {IMAGES:,} images, against pycocotools", in_seconds)
    yield "  mAP {ours:.6f} against {theirs:.6f}".format(**maps)
