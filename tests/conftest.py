import json
import os
import shutil
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

import edgedet
from edgedet.datasets import shapes
from edgedet.training.train import Trained
from tests.support import REFERENCE, TINY, write_coco

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE.is_dir():
        pytest.skip("no reference data: set EDGEDET_REFERENCE")
    return REFERENCE


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A little of `shapes`, as a COCO folder with ids of its own."""
    root = tmp_path_factory.mktemp("data") / "toy"
    write_coco(root, shapes.generate("train", 24))
    write_coco(root, shapes.generate("val", 24))
    return root


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Trained by the first worker that needs it. Each gets a copy to write beside."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    record = shared / "trained.json"
    with FileLock(shared / "trained.lock"):
        if not record.exists():
            out = shared / "toy.safetensors"
            result = edgedet.train("shapes", steps=700, learning_rate=5e-3, out=out, **TINY)
            record.write_text(result.model_dump_json())
    result = Trained.model_validate_json(record.read_text())
    own = Path(shutil.copy(result.checkpoint, tmp_path_factory.mktemp("trained")))
    return result.model_copy(update={"checkpoint": own})


@pytest.fixture(scope="session")
def onnx_file(trained):
    return edgedet.export(trained.checkpoint).onnx


@pytest.fixture(scope="session")
def engines(onnx_file, tmp_path_factory):
    root = tmp_path_factory.mktemp("engines")

    @cache
    def build(runtime, precision):
        out = root / f"{runtime}-{precision}"
        return edgedet.build_engine(
            onnx_file, runtime=runtime, precision=precision, data="shapes", out=out
        )

    return build


@pytest.fixture(scope="session")
def engine(engines):
    return engines("onnxruntime", "fp32").engine


@pytest.fixture(scope="session", autouse=True)
def brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        brief = {"ROUNDS": 3, "TURNS": 1, "ROUND_SECONDS": 0.002, "WARM_UP_SECONDS": 0.001}
        for name, value in (brief | {"LEAD_IN_SECONDS": 0, "CALLS_FOR_P99": 0}).items():
            patch.setattr(f"edgedet.measure.rounds.{name}", value)
        patch.setattr("edgedet.measure.room.LONGEST_SPIN_SECONDS", 0)
        # Other tests are load, and would put a note on every profile.
        patch.setattr("edgedet.measure.bench.read_counters", lambda: None)
        yield
