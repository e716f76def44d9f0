"""Telling by content whether two splits are the same."""

import hashlib

from edgedet.datasets.dataset import Split
from edgedet.storage import digest


def fingerprint(split: Split) -> str:
    """Of its classes, and its images and their labels in order."""
    labels = hashlib.sha256()
    for sample in split.samples:
        labels.update(len(sample.labels).to_bytes(8, "little"))
        for array in (sample.xywh, sample.labels, sample.crowds):
            labels.update(array.tobytes())
    return digest(split.classes, split.hashes, labels.hexdigest())
