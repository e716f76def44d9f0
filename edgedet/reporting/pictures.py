"""Thumbnails of the images whose detections profiles keep. A profile never holds the pictures."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from typing import Annotated

import cv2
from pydantic import Field, PositiveInt

from edgedet.accuracy.assessment import Box
from edgedet.datasets.dataset import Sample, Split
from edgedet.measure.record import Profile
from edgedet.records import Record, Stored

LONGER_SIDE = 560
JPEG_QUALITY = 75


class Picture(Record):
    # Of the original, as boxes are.
    width: PositiveInt
    height: PositiveInt
    jpeg_base64: Annotated[str, Field(repr=False)]
    labels: list[Box]


class Pictures(Stored):
    remedy = "Remove it, and give the dataset in --data."
    format: str = "edgedet-samples"
    by_hash: dict[str, Picture]


def find_pictures(rows: Sequence[Profile], splits: Iterable[Split]) -> dict[str, Picture]:
    wanted = {key for row in rows if row.accuracy_detail for key in row.accuracy_detail.examples}
    found: dict[str, Picture] = {}
    for split in splits:
        if wanted <= found.keys():
            break
        for key, sample in zip(split.hashes, split.samples, strict=True):
            if key in wanted and key not in found and len(sample.labels):
                found[key] = _picture(sample, split.classes)
    return found


def _picture(sample: Sample, classes: Sequence[str]) -> Picture:
    image = cv2.cvtColor(sample.read(), cv2.COLOR_RGB2BGR)
    height, width = image.shape[:2]
    zoom = min(1, LONGER_SIDE / max(width, height))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    corners, labels = sample.training_targets()
    boxes = [
        Box(xyxy=box, name=classes[label])
        for box, label in zip(corners.round().tolist(), labels, strict=True)
    ]
    text = b64encode(jpeg.tobytes()).decode()
    return Picture(width=width, height=height, jpeg_base64=text, labels=boxes)
