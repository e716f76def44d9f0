"""Contract test: every assigner and loss in the catalog learns a small set."""

import pytest

import edgedet
from edgedet.catalog import ASSIGNERS, BOX_LOSSES, LOSSES
from tests.support import TINY

DESIGNS = [
    *({"assigner": name} for name in ASSIGNERS.parts),
    *({"loss": name} for name in LOSSES.parts),
    *({"box_loss": name} for name in BOX_LOSSES.parts if name != "giou"),
    {"preset": "retinanet", "levels": "P3-P5", "depth": 1},
    {"preset": "fcos", "levels": "P3-P5", "depth": 1},
    {"preset": "panet", "rois": 16, "width": 16},
    {"head": "rcnn", "rois": 16, "width": 16},
]


@pytest.mark.parametrize("design", DESIGNS, ids=lambda each: " ".join(map(str, each.values())))
def test_it_learns(design, patches):
    # A single level of 2×2 cells could not hold a mosaic's objects apart.
    size = 128 if design.get("assigner") == "uniform" else 64
    options = TINY | {"size": size, "anchor_scale": 5, "learning_rate": 5e-3} | design
    assert edgedet.train(patches, steps=150, **options).accuracy.map50 > 0.6
