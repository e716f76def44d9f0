"""The sizes of inputs and of training views."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import edgedet
from edgedet.datasets import shapes
from edgedet.datasets.dataset import Dataset
from edgedet.designs.grid import Grid
from edgedet.recipe import Recipe
from edgedet.study.making import _uncropped
from edgedet.training.batches import Batches
from edgedet.training.crops import view_size
from edgedet.training.input_size import input_size_for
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


def framed(*frames):
    split = shapes.generate("train", len(frames))
    samples = [replace(x, frame=frame) for x, frame in zip(split.samples, frames, strict=True)]
    return replace(split, samples=samples)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([(640, 480)], (384, 288)),
        ([(1080, 1920)], (224, 416)),
        ([(50, 50)], (320, 320)),
        ([(640, 480), (480, 640)], (320, 320)),
        ([(640, 480), *[(480, 640)] * 3], (288, 384)),
        ([(10_000, 10)], (768, 128)),
    ],
)
def test_the_input_takes_the_shape_that_most_frames_share(frames, expected):
    assert input_size_for(framed(*frames)) == expected


def test_only_a_size_that_nobody_named_follows_the_data():
    whole = shapes.generate("train", 24)
    wide = replace(whole, samples=[each for each in whole.samples if each.frame == (320, 240)])
    data = Dataset("wide", whole.classes, {"train": wide, "val": shapes.generate("val", 2)})
    quick = {"backbone": "test_resnet", "pretrained": False, "width": 8, "steps": 1, "batch": 2}
    Path("small.toml").write_text("size = 96")
    small = edgedet.train(data, recipe="small.toml", **quick)
    assert small.recipe.size == edgedet.train(data, init=small.checkpoint, steps=1).recipe.size
    assert small.recipe.size == (96, 96)
    assert edgedet.train(data, **quick).recipe.size == (384, 288)
    for sizes, expected in ((None, (384, 288)), ("64", (64, 64))):
        study = edgedet.compare(data, necks="none", sizes=sizes, runtimes="torch", **quick)
        assert study.rows[0].manifest.model.preprocessing.size == expected
