"""The size of training views."""

from dataclasses import replace

import numpy as np
import pytest

from edgedet.datasets import shapes
from edgedet.designs.grid import Grid
from edgedet.recipe import Recipe
from edgedet.study.making import _uncropped
from edgedet.training.batches import Batches
from edgedet.training.crops import view_size
from edgedet.training.team import Team


def photos(*kinds):
    """640×480 photos. Each kind is a class's (width, height), and how many boxes it has."""
    split = shapes.generate("train", 4)
    xywh = np.array([(0, 0, *sides) for sides, count in kinds for _ in range(count)], float)
    labels = np.repeat(range(len(kinds)), [count for _, count in kinds])
    boxes = {"xywh": xywh, "labels": labels, "crowds": np.zeros(len(labels), bool)}
    samples = [replace(each, frame=(640, 480), **boxes) for each in split.samples]
    return replace(split, samples=samples)


SMALL = ((20, 20), 50)


@pytest.mark.parametrize(
    ("options", "kinds", "expected"),
    [
        ({}, [SMALL], (192, 192)),
        ({"size": "640x320"}, [SMALL], (384, 192)),
        ({"crop": 1}, [SMALL], (320, 320)),
        ({"size": 96}, [SMALL], (96, 96)),
        ({"crop": 0.01}, [SMALL], (128, 128)),
        ({}, [SMALL, ((600, 400), 1)], (320, 320)),  # A rare class counts as much in mAP.
        ({}, [((600, 20), 5)], (320, 192)),
        ({"backbone": "swin_tiny_patch4_window7_224"}, [SMALL], (320, 320)),
        ({"backbone": "halonet26t", "size": 256}, [SMALL], (256, 256)),
    ],
)
def test_views_are_crops_unless_those_would_cut_up_a_class(options, kinds, expected):
    assert view_size(Recipe.of(**options), photos(*kinds)) == expected


def test_a_crop_shows_objects_as_large_as_the_whole_input_does():
    split, sides = shapes.generate("train", 32), {}
    for crop, view in ((1, 640), (0.6, 384)):
        batches = Batches(split, Recipe.of(size=640, crop=crop), 0, Team())
        found = []
        for step in range(12):
            images, (boxes, labels) = batches[step]
            assert images.shape[1:] == (view, view, 3) and boxes.max() <= view
            found += (boxes[..., 2:] - boxes[..., :2])[labels >= 0].flatten().tolist()
        sides[crop] = np.median(found)
    assert sides[0.6] == pytest.approx(sides[1], rel=0.15)


def test_a_study_singles_out_whole_inputs_only_beside_crops_of_the_same_size():
    small = {"backbone": "test_resnet"}
    mixed = Grid.of({"preset": "fcos,faster-rcnn"}, small)
    assert _uncropped(mixed, photos(SMALL)) == {"faster-rcnn-320"}
    assert not _uncropped(mixed, photos(((600, 400), 1)))
    assert not _uncropped(Grid.of({"size": "96,320"}, small), photos(SMALL))
