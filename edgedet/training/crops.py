"""How large training views are.

A convolutional detector learns as well from part of an image, so smaller views buy more steps.
"""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from edgedet.boxes import sides
from edgedet.datasets.dataset import Split
from edgedet.errors import InputError
from edgedet.models.backbone import COARSEST_STRIDE, Backbone, has_fixed_size
from edgedet.preprocess import Placement
from edgedet.recipe import Recipe

SAMPLED_IMAGES = 1000
# A view is this many times the side of the typical box of the class with the largest.
ROOM = 3.0
LEAST_SIDE = 128


def view_size(recipe: Recipe, split: Split) -> tuple[int, int]:
    """`recipe.crop` of each side, or more where that would cut up too many of some class."""
    size = np.array(recipe.size)
    wanted = np.maximum(recipe.crop * size, ROOM * _largest_typical_sides(split, recipe.size))
    strides = np.round(wanted.clip(min=LEAST_SIDE) / COARSEST_STRIDE).astype(int)
    width, height = np.minimum(COARSEST_STRIDE * strides, size).tolist()
    view = width, height
    return view if view == recipe.size or _takes(recipe.backbone, view) else recipe.size


@cache
def _takes(backbone: str, view: tuple[int, int]) -> bool:
    """Windowed attention, for one, needs sides that its windows divide."""
    if has_fixed_size(backbone):
        return False
    try:
        with torch.random.fork_rng(devices=[]):
            Backbone(backbone, [COARSEST_STRIDE], view, weights=False)
    except InputError:
        return False
    return True


def _largest_typical_sides(split: Split, size: tuple[int, int]) -> NDArray[np.float64]:
    """Of the classes' median widths and heights in the input."""
    found, labels = [], []
    for sample in split.spread(SAMPLED_IMAGES).samples:
        corners, own = sample.training_targets()
        width, height = map(int, sample.frame)
        found.append(sides(corners * Placement.fit((height, width), size).scale))
        labels.append(own)
    every_side, every_label = np.concatenate(found), np.concatenate(labels)
    medians = [np.median(every_side[every_label == each], 0) for each in np.unique(every_label)]
    return np.asarray(np.max(medians, 0) if medians else size, np.float64)
