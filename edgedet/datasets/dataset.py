"""A dataset in memory, whatever its format, and which part of it serves which purpose."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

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
    content: Callable[[], bytes]  # equal for two copies of an image, whatever their names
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

    @cached_property
    def hashes(self) -> list[str]:
        return [hashlib.sha256(sample.content()).hexdigest()[:12] for sample in self.samples]

    def describe(self) -> ImageSet:
        return ImageSet.of(self.dataset, self.name, self.hashes)

    def overlap_notes(self, **uses: ImageSet | None) -> list[str]:
        """Warnings for scoring here a model that was, say, `trained` on other images."""
        return [
            f"Some of the scored images were also {verb} on, which flatters the mAP."
            for verb, images in uses.items()
            if images is not None and images.overlaps(self.hashes)
        ]

    def images(self) -> Iterator[Image]:
        return (sample.read() for sample in self.samples)

    def spread(self, most: int) -> "Split":
        """At most so many samples, from all over the split and the same every time."""
        order = np.random.default_rng(0).permutation(len(self.samples))
        return replace(self, samples=[self.samples[index] for index in order[:most]])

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
    notes: list[str] = field(default_factory=list)  # a sentence for each kind of harmless problem

    def training(self) -> Split:
        """The images that a model may learn from or be calibrated on."""
        return self.splits["train"] if self._has_both else self._held_out_parts[0]

    def validation(self) -> Split:
        return self.splits["val"] if self._has_both else self._held_out_parts[1]

    def scoring(self, split: str | None, seen: Sequence[ImageSet]) -> Split:
        """The split asked for, or else the fairest for a model that has `seen` some images."""
        if split is not None:
            if require_one_of("split", split, SPLITS) not in self.splits:
                raise InputError(
                    f"{self.name} has no {split} split. It has: {', '.join(self.splits)}."
                )
            return self.splits[split]
        if self._has_both or any(each.overlaps(self._main.hashes) for each in seen):
            return self.validation()
        return self._main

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

    @cached_property
    def _held_out_parts(self) -> tuple[Split, Split]:
        whole = self._main
        if len(whole.samples) < 2:
            raise InputError(f"{self.name} has one image, and validation needs another. Add more.")
        # Ranking by hash makes the choice independent of the order in the file.
        ranked = [whole.samples[index] for index in np.argsort(whole.hashes, kind="stable")]
        held = max(1, round(HELD_OUT_SHARE * len(ranked)))
        return (
            replace(whole, name="not held-out", samples=ranked[held:]),
            replace(whole, name="held-out", samples=ranked[:held]),
        )


def unlabelled_sample(
    number: int, content: Callable[[], bytes], read: Callable[[], Image]
) -> Sample:
    none = np.empty(0)
    return Sample(number, content, read, np.empty((0, 4)), none.astype(np.intp), none, none > 0)


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"
