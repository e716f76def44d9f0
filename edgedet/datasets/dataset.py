"""A dataset in memory, whatever its format, and which part of it serves which purpose."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edgedet.catalog import SPLITS
from edgedet.errors import InputError, require_one_of
from edgedet.images import Image
from edgedet.manifest import ImageSet
from edgedet.progress import Progress

HELD_OUT_SHARE = 0.15


@dataclass(frozen=True, slots=True)
class Sample:
    """One image. Its labels are as annotated, so that scores equal COCO's on the same file."""

    id: int | str
    identity: str  # equal for two copies of an image
    read: Callable[[], Image]
    xywh: NDArray[np.float64]
    labels: NDArray[np.intp]  # indices into the dataset's classes
    areas: NDArray[np.float64]
    crowds: NDArray[np.bool_]

    def training_targets(self) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Corners and labels of the single objects that have an area."""
        usable = ~self.crowds & (self.xywh[:, 2:] > 0).all(axis=1)
        corners = self.xywh[usable].astype(np.float32)
        corners[:, 2:] += corners[:, :2]
        return corners, self.labels[usable]


@dataclass(frozen=True)
class Split:
    dataset: str
    name: str
    samples: list[Sample]
    classes: list[str]
    category_ids: list[int]  # what this split's own file calls each class

    def describe(self) -> ImageSet:
        identities = "\n".join(sorted(sample.identity for sample in self.samples))
        return ImageSet(
            dataset=self.dataset,
            split=self.name,
            images=len(self.samples),
            fingerprint=hashlib.sha256(identities.encode()).hexdigest()[:16],
        )

    def images(self) -> Iterator[Image]:
        return (sample.read() for sample in self.samples)

    def spread(self, most: int) -> list[Sample]:
        """At most so many samples, from all over the split and the same every time."""
        order = np.random.default_rng(0).permutation(len(self.samples))
        return [self.samples[index] for index in order[:most]]

    def require_boxes(self) -> None:
        if not any(len(sample.training_targets()[1]) for sample in self.samples):
            raise InputError(
                f"The {self.name} images of {self.dataset} have no boxes. Label more images."
            )

    def require_readable(self, progress: Progress) -> None:
        """Decode every image now, so that a bad one cannot end a long job midway."""
        task = f"Checking {self.name} images"
        with ThreadPoolExecutor() as pool:
            for done, _ in enumerate(pool.map(lambda each: each.read().shape, self.samples), 1):
                progress(task, done / len(self.samples))


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: list[str]
    splits: dict[str, Split]

    def training(self) -> Split:
        """The images that a model may learn from or be calibrated on."""
        return self.splits["train"] if self._has_both else self._hold_out()[0]

    def validation(self) -> Split:
        return self.splits["val"] if self._has_both else self._hold_out()[1]

    def scoring(self, split: str | None, seen: Sequence[ImageSet]) -> Split:
        """The split asked for, or else the fairest for a model that has `seen` some images."""
        if split is not None:
            if require_one_of("split", split, SPLITS) not in self.splits:
                raise InputError(
                    f"{self.name} has no {split} split. It has: {', '.join(self.splits)}."
                )
            return self.splits[split]
        if self._has_both or (len(self._main.samples) > 1 and self._was_seen(seen)):
            return self.validation()
        return self._main

    def fingerprints_within(self, split: Split) -> set[str]:
        """Those of a split, and of the training part if that was cut from it."""
        is_cut = not self._has_both and split is self._main and len(split.samples) > 1
        parts = [split, self.training()] if is_cut else [split]
        return {each.describe().fingerprint for each in parts}

    def require_known_to(self, model_classes: Sequence[str]) -> None:
        unknown = [name for name in self.classes if name not in set(model_classes)]
        if unknown:
            raise InputError(
                f"{self.name} has classes that this model does not ({_some(unknown)}); the model's "
                f"are {_some(model_classes)}. Use the dataset it was trained on, or train on this."
            )

    @property
    def _has_both(self) -> bool:
        return {"train", "val"} <= self.splits.keys()

    @property
    def _main(self) -> Split:
        return next(self.splits[name] for name in SPLITS if name in self.splits)

    def _was_seen(self, seen: Sequence[ImageSet]) -> bool:
        return self.training().describe().fingerprint in {each.fingerprint for each in seen}

    def _hold_out(self) -> tuple[Split, Split]:
        whole = self._main
        if len(whole.samples) < 2:
            raise InputError(f"{self.name} has one image, and validation needs another. Add more.")
        # Ranking by hash makes the choice independent of the order in the file.
        ranked = sorted(whole.samples, key=lambda s: hashlib.sha256(s.identity.encode()).digest())
        held = max(1, round(HELD_OUT_SHARE * len(ranked)))
        return (
            replace(whole, name="not held-out", samples=ranked[held:]),
            replace(whole, name="held-out", samples=ranked[:held]),
        )


def unlabelled_sample(number: int, identity: str, read: Callable[[], Image]) -> Sample:
    none = np.empty(0)
    return Sample(number, identity, read, np.empty((0, 4)), none.astype(np.intp), none, none > 0)


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"
