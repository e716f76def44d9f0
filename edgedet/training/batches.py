"""Augmented batches. Each depends only on the seed and its step, so every neck sees the same."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgedet.datasets.dataset import Sample, Split
from edgedet.manifest import Preprocessing
from edgedet.preprocess import Placement
from edgedet.recipe import Recipe
from edgedet.training.assigners import BACKGROUND, Targets
from edgedet.training.augment import ZOOM, Labelled, training_view
from edgedet.training.crops import view_size
from edgedet.training.device import Device
from edgedet.training.team import Team

CACHE_BYTES = 768 * 2**20

Batch = tuple[Tensor, Targets]


class Batches(Dataset[Batch]):
    def __init__(self, split: Split, recipe: Recipe, workers: int, team: Team) -> None:
        self.samples, self.recipe, self.team = split.samples, recipe, team
        self.view = view_size(recipe, split)
        self.pad_value = Preprocessing(size=recipe.size).pad_value
        largest_image = 3 * recipe.size[0] * recipe.size[1] * ZOOM[1] ** 2
        self._capacity = int(CACHE_BYTES / max(workers, 1) / largest_image)
        self._cache: dict[int, Labelled] = {}

    def __getitem__(self, step: int) -> Batch:
        """This process's share of the step's batch."""
        rng = np.random.default_rng([self.recipe.seed, step, self.team.rank])
        share = self.recipe.batch // self.team.size
        first = step * self.recipe.batch + self.team.rank * share
        views = [self._view(position, rng) for position in range(first, first + share)]

        most = max(1, *(len(view.labels) for view in views))
        boxes = np.zeros((len(views), most, 4), np.float32)
        labels = np.full((len(views), most), BACKGROUND, np.int64)
        for row, view in enumerate(views):
            boxes[row, : len(view.labels)] = view.boxes
            labels[row, : len(view.labels)] = view.labels
        images = torch.from_numpy(np.stack([view.image for view in views]))
        return images, Targets(torch.from_numpy(boxes), torch.from_numpy(labels))

    def _view(self, position: int, rng: np.random.Generator) -> Labelled:
        """The epoch's next image, joined by random others if the view is a mosaic."""
        total = len(self.samples)
        epoch, place = divmod(position, total)
        indices = iter(
            [_order(self.recipe.seed, epoch, total)[place], *rng.integers(total, size=3)]
        )
        return training_view(lambda: self._load(next(indices)), self.view, self.pad_value, rng)

    def _load(self, index: int) -> Labelled:
        if index in self._cache:
            return self._cache[index]
        loaded = _shrunk(self.samples[index], self.recipe.size)
        # Access is uniformly random, so evicting would gain nothing over keeping the first.
        if len(self._cache) < self._capacity:
            self._cache[index] = loaded
        return loaded


def stream(
    split: Split, recipe: Recipe, device: Device, team: Team, first_step: int
) -> Iterator[Batch]:
    """Endless batches on the device."""
    loader = DataLoader(
        Batches(split, recipe, device.workers, team),
        batch_size=None,
        sampler=count(first_step),
        num_workers=device.workers,
        pin_memory=not device.is_cpu,
    )
    for images, (boxes, labels) in loader:
        images, boxes, labels = (
            each.to(device.torch_device, non_blocking=True) for each in (images, boxes, labels)
        )
        yield images, Targets(boxes, labels)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, total: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, total]).permutation(total)


def _shrunk(sample: Sample, size: tuple[int, int]) -> Labelled:
    """A sample at no more pixels than the largest zoom can use."""
    image = sample.read()
    corners, labels = sample.training_targets()
    largest = Placement.fit(image.shape, (size[0] * ZOOM[1], size[1] * ZOOM[1]))
    if largest.resized < largest.original:
        image = np.asarray(cv2.resize(image, largest.resized), np.uint8)
        corners = corners * largest.scale
    return Labelled(image, corners, labels, float(Placement.fit(image.shape, size).scale.max()))
