"""The score threshold with the best F1."""

import numpy as np

from edgedet.accuracy.matches import Matches
from edgedet.records import Record


class OperatingPoint(Record):
    """What a score threshold gives, over all classes, at an IoU of 0.5."""

    threshold: float
    f1: float
    precision: float
    recall: float


def best_f1(matches: Matches) -> OperatingPoint | None:
    """None where nothing was found. Detections must score over the threshold, as everywhere."""
    counted, objects = np.flatnonzero(~matches.ignored[0]), len(matches.object_labels)
    if not (len(counted) and objects):
        return None
    order = counted[np.argsort(-matches.scores[counted])]
    scores = matches.scores[order]
    hits, counts = matches.hits[0, order].cumsum(), np.arange(1, len(scores) + 1)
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
