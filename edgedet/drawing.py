"""Boxes, drawn on their image."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.images import Image
from edgedet.postprocess import Detections

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GOLDEN_TURN = 0.618034  # keeps any run of hues far apart


def draw(image: Image, found: Detections, classes: Sequence[str]) -> Image:
    # Worst first, so that the best end up on top.
    boxes, scores, labels = found.boxes[::-1], found.scores[::-1], found.labels[::-1]
    captions = [f"{classes[x]} {score:.2f}" for x, score in zip(labels, scores, strict=True)]
    return draw_boxes(image, boxes, labels.tolist(), captions)


def draw_boxes(
    image: Image, boxes: NDArray[np.floating], labels: Sequence[int], captions: Sequence[str]
) -> Image:
    """A BGR copy, ready for OpenCV to encode."""
    canvas = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), np.uint8)
    zoom = max(1.0, max(image.shape[:2]) / 800)
    stroke, text_size = round(zoom), 0.4 * zoom
    corners = boxes.round().astype(int).tolist()
    hues = [colorsys.hsv_to_rgb(label * _GOLDEN_TURN % 1, 0.6, 1) for label in labels]
    colours = (255 * np.array(hues)).tolist()
    for (left, top, right, bottom), colour in zip(corners, colours, strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, 2 * stroke)
    for (left, top, _, _), colour, caption in zip(corners, colours, captions, strict=True):
        if not caption:
            continue
        (width, height), descent = cv2.getTextSize(caption, _FONT, text_size, stroke)
        x, y = max(0, min(left, image.shape[1] - width)), max(top, height + descent)
        cv2.rectangle(canvas, (x, y - height - descent), (x + width, y), colour, cv2.FILLED)
        cv2.putText(
            canvas, caption, (x, y - descent), _FONT, text_size, (0, 0, 0), stroke, cv2.LINE_AA
        )
    return canvas
