"""The input for a dataset, where the user names none."""

from itertools import product

import numpy as np

from edgedet import defaults
from edgedet.datasets.dataset import Split
from edgedet.models.backbone import COARSEST_STRIDE

SAMPLED_IMAGES = 1000
AREA_TOLERANCE = 0.1
SIDES = range(4 * COARSEST_STRIDE, 25 * COARSEST_STRIDE, COARSEST_STRIDE)
# A square suits frames of any other shape best, so an oblong must beat it by this factor.
LEAST_GAIN = 1.05


def input_size_for(split: Split) -> tuple[int, int]:
    """Of those with about the default square's pixels, the one that these images fill best."""
    square = (defaults.SIZE, defaults.SIZE)
    frames = np.array([each.frame for each in split.spread(SAMPLED_IMAGES).samples])
    aspects = np.log(frames[:, 0] / frames[:, 1])

    def filled(size: tuple[int, int]) -> float:
        """The geometric mean of the share that is not padding."""
        return float(np.exp(-np.abs(aspects - np.log(size[0] / size[1])).mean()))

    sizes = [
        (width, height)
        for width, height in product(SIDES, SIDES)
        if abs(width * height / defaults.SIZE**2 - 1) <= AREA_TOLERANCE
    ]
    best = max(sizes, key=filled)
    return best if filled(best) > LEAST_GAIN * filled(square) else square
