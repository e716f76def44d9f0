"""COCO's mAP on resamples of the images, from one matching.

A resample is how many times it holds each image, with the copies of an image side by side. No
detection moves in the ranking, so each is only weighted by that count.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgedet.accuracy.matches import Matches

Counts = NDArray[np.int32]  # [resample, image]

DRAWS = 1000
RECALLS = np.linspace(0, 1, 101)
# How many (resample, detection) pairs are worked on at once.
_BLOCK = 2**18


def resamples(images: int, draws: int = DRAWS) -> Counts:
    # NumPy promises this generator's stream for good, and saved profiles must pair up.
    rng = np.random.RandomState(0)
    picks = (rng.randint(images, size=images, dtype=np.int32) for _ in range(draws))
    return np.array([np.bincount(each, minlength=images) for each in picks], np.int32)


def resampled_maps(matches: Matches, counts: Counts) -> NDArray[np.float64]:
    """One for each resample that has any object. A class that it lacks is left out of its mean."""
    sums, classes, most_copies = np.zeros(len(counts)), np.zeros(len(counts)), counts.max(axis=0)
    for label in np.unique(matches.object_labels):
        owners = matches.object_images[_span(matches.object_labels, label)]
        ranking = _Ranking(matches, _span(matches.labels, label), most_copies)
        for block in _blocks(len(counts), max(len(ranking.images), len(owners))):
            objects = counts[block].take(owners, axis=1).sum(axis=1)
            sums[block] += ranking.average_precision(counts[block], objects)
            classes[block] += objects > 0
    return sums[classes > 0] / classes[classes > 0]


class _Ranking:
    """One class's detections, as far as its last hit."""

    def __init__(self, matches: Matches, span: slice, most_copies: NDArray[np.int32]) -> None:
        images, scores = matches.images[span], matches.scores[span]
        hits, ignored = matches.hits[:, span], matches.ignored[:, span]
        is_first = (np.diff(images, prepend=-1) != 0) | (np.diff(scores, prepend=np.inf) != 0)
        runs = is_first.cumsum() - 1
        # Two copies of an image whose a and b score alike rank a b a b, where weights would give
        # a a b b. That matters around a hit, so such runs are written out copy by copy.
        is_spelt = (np.bincount(runs) > 1) & (np.bincount(runs, hits.any(axis=0)) > 0)
        repeats = np.where(is_spelt[runs], most_copies[images], 1)
        entries = np.repeat(np.arange(len(images)), repeats)
        copies = np.arange(len(entries)) - np.searchsorted(entries, entries)
        order = np.lexsort((copies, runs[entries]))
        order = order[: 1 + np.flatnonzero(hits.any(axis=0)[entries[order]]).max(initial=-1)]
        entries = entries[order]

        self.images = images[entries]
        self._spelt = np.flatnonzero(is_spelt[runs[entries]])
        self._copies = copies[order][self._spelt]
        self._hits = [np.flatnonzero(each[entries]) for each in hits]
        self._ignored = [np.flatnonzero(each[entries]) for each in ignored]

    def average_precision(self, counts: Counts, objects: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each resample, over the IoU thresholds. With no objects it is 0."""
        weights = counts.take(self.images, axis=1)
        weights[:, self._spelt] = weights[:, self._spelt] > self._copies
        ranks = weights.cumsum(axis=1, dtype=np.int32)
        total = np.zeros(len(counts))
        for hits, ignored in zip(self._hits, self._ignored, strict=True):
            true, seen = weights.take(hits, axis=1).cumsum(axis=1), ranks.take(hits, axis=1)
            if len(ignored):
                skipped = np.pad(weights.take(ignored, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
                seen -= skipped.take(np.searchsorted(ignored, hits), axis=1)
            # Precision peaks at hits. Each counts for the recall levels that it is first to reach.
            precision = true / np.maximum(seen, 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(RECALLS, true / np.maximum(objects, 1)[:, None], "right")
            total += (envelope * np.diff(reached, prepend=0)).sum(axis=1)
        return total / len(self._hits) / len(RECALLS)


def _span(ordered: NDArray[np.intp], value: int) -> slice:
    return slice(*np.searchsorted(ordered, [value, value + 1]))


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _BLOCK // columns)
    return (slice(start, start + step) for start in range(0, rows, step))
