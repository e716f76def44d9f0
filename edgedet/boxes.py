"""Box arithmetic. Boxes are continuous xyxy pixels, in NumPy arrays or torch tensors alike.

Arguments broadcast: pass [N, 1, 4] and [M, 4] for every pair.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = TypeVar("Array", bound=Any)
_EPSILON = 1e-7


def area(boxes: Array) -> Array:
    return _rectangle(boxes[..., 0], boxes[..., 1], boxes[..., 2], boxes[..., 3])


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def to_xywh(boxes: NDArray[np.floating]) -> NDArray[np.float64]:
    """The corner-and-size form that COCO files and OpenCV use."""
    xywh = boxes.astype(np.float64)
    xywh[:, 2:] -= xywh[:, :2]
    return xywh


def iou(a: Array, b: Array) -> Array:
    return _iou_and_union(a, b)[0]


def giou(a: Array, b: Array) -> Array:
    """Generalised IoU (Rezatofighi et al., 2019): also falls as disjoint boxes move apart."""
    overlap, union = _iou_and_union(a, b)
    hull = _rectangle(
        a[..., 0].clip(max=b[..., 0]),
        a[..., 1].clip(max=b[..., 1]),
        a[..., 2].clip(min=b[..., 2]),
        a[..., 3].clip(min=b[..., 3]),
    ).clip(min=_EPSILON)
    return overlap - (hull - union) / hull


def _iou_and_union(a: Array, b: Array) -> tuple[Array, Array]:
    shared = _rectangle(
        a[..., 0].clip(min=b[..., 0]),
        a[..., 1].clip(min=b[..., 1]),
        a[..., 2].clip(max=b[..., 2]),
        a[..., 3].clip(max=b[..., 3]),
    )
    union = (area(a) + area(b) - shared).clip(min=_EPSILON)
    return shared / union, union


def _rectangle(left: Array, top: Array, right: Array, bottom: Array) -> Array:
    return (right - left).clip(min=0) * (bottom - top).clip(min=0)
