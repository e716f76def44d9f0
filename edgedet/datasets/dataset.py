"""A dataset in memory, whatever its format, and which part of it serves which purpose."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from edgedet.catalog import SPLITS
from edgedet.datasets.parallel import in_threads
from edgedet.errors import InputError, require_one_of
from edgedet.images import Image
from edgedet.manifest import ImageSet
from edgedet.progress import Progress, track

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
    frame: tuple[float, float] = (math.inf, math.inf)  # the image's width and height

    def training_targets(self) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Corners and labels of the single objects that have an area, cut to the image."""
        corners, has_area = within(self.xywh, np.array(self.frame))
        usable = has_area & ~self.crowds
        return corners[usable].astype(np.float32), self.labels[usable]


def within(
    xywh: NDArray[np.float64], frames: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The corners of boxes cut to their images, and whether anything is left of each."""
    start, end = xywh[:, :2].clip(0, frames), (xywh[:, :2] + xywh[:, 2:]).clip(0, frames)
    return np.hstack([start, end]), (end > start).all(axis=1)


class LazySamples(Sequence[Sample]):
    """Made when asked for, since objects for every image would grow in each training worker."""

    def sample(self, index: int) -> Sample:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        chosen = range(len(self))[index]
        return self.sample(chosen) if isinstance(chosen, int) else list(map(self.sample, chosen))


class Chosen(LazySamples):
    def __init__(self, samples: Sequence[Sample], indices: NDArray[np.intp]) -> None:
        self._samples, self._indices = samples, indices

    def __len__(self) -> int:
        return len(self._indices)

    def sample(self, index: int) -> Sample:
        return self._samples[int(self._indices[index])]


@dataclass(frozen=True)
class Split:
    dataset: str
    name: str
    samples: Sequence[Sample]
    classes: list[str]
    category_ids: Sequence[int | str]  # what this split's own file calls each class

    @cached_property
    def hashes(self) -> list[str]:
        return list(
            in_threads(lambda each: hashlib.sha256(each.content()).hexdigest()[:12], self.samples)
        )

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
        return replace(self, samples=list(Chosen(self.samples, order[:most])))

    def require_boxes(self) -> None:
        if not any(len(sample.training_targets()[1]) for sample in self.samples):
            raise InputError(
                f"The {self.name} images of {self.dataset} have no boxes. Label more images."
            )

    def require_readable(self, progress: Progress) -> None:
        """Decode every image now, so that a bad one cannot end a long job midway."""
        samples = track(self.samples, f"Checking {self.name} images", progress)
        for _ in in_threads(lambda each: each.read().shape, samples):
            pass

    def part(self, name: str, indices: NDArray[np.intp]) -> "Split":
        part = replace(self, name=name, samples=Chosen(self.samples, indices))
        vars(part)["hashes"] = [self.hashes[index] for index in indices]  # saves reading them again
        return part


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: list[str]
    splits: dict[str, Split]
    notes: list[str] = field(default_factory=list)  # a sentence for each kind of harmless problem
    val_is_train: bool = False  # as when a data.yaml names one folder twice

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
                f"{self.name} has classes that this model does not ({some(unknown)}); the model's "
                f"are {some(model_classes)}. Use the dataset it was trained on, or train on this."
            )

    @property
    def _has_both(self) -> bool:
        return {"train", "val"} <= self.splits.keys() and not self.val_is_train

    @property
    def _main(self) -> Split:
        return next(self.splits[name] for name in SPLITS if name in self.splits)

    @cached_property
    def _held_out_parts(self) -> tuple[Split, Split]:
        whole = self._main
        # Ranking by hash makes the choice independent of names and order, and joins copies.
        order = np.argsort(whole.hashes, kind="stable")
        ranked = np.array(whole.hashes)[order]
        cuts = np.flatnonzero(ranked[1:] != ranked[:-1]) + 1
        if not len(cuts):
            raise InputError(
                f"{self.name} has one distinct image, and validation needs another. Add more."
            )
        cut = cuts[np.abs(cuts - round(HELD_OUT_SHARE * len(order))).argmin()]
        return whole.part("not held-out", order[cut:]), whole.part("held-out", order[:cut])


def some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"
