"""Contract test: every assigner and loss in the catalog learns a small set."""

import json

import cv2
import numpy as np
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
]


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """One red or green rectangle to an image: easy enough to learn in seconds."""
    root, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for split in ("train", "val"):
        categories = [{"id": 0, "name": "green"}, {"id": 1, "name": "red"}]
        document = {"images": [], "annotations": [], "categories": categories}
        for number in range(32):
            (x, y), (width, height) = rng.integers(0, 28, 2), rng.integers(18, 36, 2)
            image = rng.integers(0, 40, (64, 64, 3), np.uint8)
            image[y : y + height, x : x + width, 1 + number % 2] = 255
            cv2.imwrite(str(root / f"{split}{number}.png"), image)
            box = [int(each) for each in (x, y, width, height)]
            document["images"].append({"id": number, "file_name": f"{split}{number}.png"})
            document["annotations"].append(
                {"id": number + 1, "image_id": number, "category_id": number % 2, "bbox": box}
            )
        (root / f"{split}.json").write_text(json.dumps(document))
    return root


@pytest.mark.parametrize("design", DESIGNS, ids=lambda each: " ".join(map(str, each.values())))
def test_it_learns(design, patches):
    # A single level of 2×2 cells could not hold a mosaic's objects apart.
    size = 128 if design.get("assigner") == "uniform" else 64
    options = TINY | {"size": size, "anchor_scale": 5, "learning_rate": 5e-3} | design
    assert edgedet.train(patches, steps=150, **options).accuracy.map50 > 0.6
