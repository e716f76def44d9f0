"""From a model's dense output to the detections in one image."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.boxes import iou, to_xywh
from edgedet.manifest import Postprocessing
from edgedet.preprocess import Placement

Floats = NDArray[np.float32]
LEAST_VOTING_IOU = 0.01
VOTING_SPREAD = 0.025


@dataclass(frozen=True)
class Detections:
    """Best first: boxes [N, 4] as xyxy in original pixels, scores [N] and class indices [N]."""

    boxes: Floats
    scores: Floats
    labels: NDArray[np.intp]


def select(
    boxes: Floats, scores: Floats, placement: Placement, rule: Postprocessing, threshold: float
) -> Detections:
    """Threshold, top-k and NMS over boxes [N, 4] and scores [N, C].

    The engine has just emptied the caches, so a frame with few boxes costs by the kinds of NumPy
    call made. Hence arrays' own methods, and not the functions that wrap them.
    """
    pairs = _pairs_over(max(threshold, rule.score_cutoff), scores, rule)
    confidence = scores.take(pairs)
    if len(pairs) > rule.candidates:
        best = np.sort(np.argpartition(confidence, -rule.candidates)[-rule.candidates :])
        pairs, confidence = pairs[best], confidence[best]
    order = (-confidence).argsort(kind="stable")
    rows, labels = divmod(pairs.take(order), scores.shape[1])
    confidence, boxes = confidence.take(order), boxes.take(rows, 0)
    corners = placement.to_original(boxes)
    # Clipping leaves nothing of a box that lay wholly in the padding.
    sizes = corners[:, 2:] - corners[:, :2]
    (visible,) = (np.minimum(sizes[:, 0], sizes[:, 1]) > 0).nonzero()
    if rule.nms_iou is None:
        kept = visible[: rule.max_detections]
    else:
        rivals = corners if rule.clip_before_nms else boxes
        groups = np.zeros_like(labels) if rule.nms_across_classes else labels
        kept = _survivors(Detections(rivals, confidence, groups), visible, rule)
    found = Detections(corners.take(kept, 0), confidence.take(kept), labels.take(kept))
    if not rule.score_voting:
        return found
    return _voted(found, Detections(corners[visible], confidence[visible], labels[visible]))


def _pairs_over(threshold: float, scores: Floats, rule: Postprocessing) -> NDArray[np.intp]:
    """(Box, class) pairs, as indices into the flattened scores."""
    (pairs,) = (scores.ravel() > threshold).nonzero()
    if rule.labels_per_box == "many":
        return pairs
    classes = scores.shape[1]
    (rows,) = np.bincount(pairs // classes).nonzero()
    return rows * classes + scores.take(rows, 0).argmax(1)


def _survivors(
    candidates: Detections, among: NDArray[np.intp], rule: Postprocessing
) -> NDArray[np.intp]:
    assert rule.nms_iou is not None
    xywh = to_xywh(candidates.boxes)
    # NMS is quadratic, and no box depends on a worse one: so start with the best few, and take
    # more only while too few survive. The result is the same.
    count = 2 * rule.max_detections
    kept, waiting = among[:0], among
    while len(waiting) and len(kept) < rule.max_detections:
        rivals, waiting = np.concatenate([kept, waiting[:count]]), waiting[count:]
        survivors = cv2.dnn.NMSBoxesBatched(
            xywh.take(rivals, 0).tolist(),
            candidates.scores.take(rivals).tolist(),
            candidates.labels.take(rivals).tolist(),
            score_threshold=0,
            nms_threshold=rule.nms_iou,
        )
        kept = rivals.take(survivors[: rule.max_detections])
    return kept


def _voted(found: Detections, voters: Detections) -> Detections:
    """PAA's score voting (Kim and Lee, 2020). Each box is among its own voters."""
    overlap = iou(found.boxes[:, None], voters.boxes)
    has_vote = (found.labels[:, None] == voters.labels) & (overlap > LEAST_VOTING_IOU)
    # In float64, since a score near the threshold of 0 would underflow.
    weights = has_vote * voters.scores.astype(float) * np.exp(-((1 - overlap) ** 2) / VOTING_SPREAD)
    # Not a matrix product: BLAS's threads would spin on, against the engine's.
    boxes = np.einsum("kv,vc->kc", weights, voters.boxes) / weights.sum(1, keepdims=True)
    return Detections(boxes.astype(np.float32), found.scores, found.labels)
