"""What users have stored keeps opening, and what is damaged or too new is refused clearly."""

import json
import random
import re
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import edgedet
from edgedet import InputError, graph
from edgedet.accuracy import Accuracy
from edgedet.deploy.video import video_writer
from edgedet.models.checkpoint import read_manifest
from tests.support import ROOT, editing

# Each folder was written by a release with that format version, and is never made again.
SAMPLES = sorted((ROOT / "tests/samples").glob("format-*"))
CHECKPOINT, ONNX = "models/fpn-64.safetensors", "models/fpn-64.onnx"
ENGINE = "engines/fpn-64-onnxruntime-int8"
PROFILE = "profiles/fpn-64-onnxruntime-int8.json"
# Each file, and a command that takes it.
COMMANDS = {
    CHECKPOINT: lambda: read_manifest(Path("study", CHECKPOINT)),
    ONNX: lambda: edgedet.build_engine(Path("study", ONNX), runtime="onnxruntime"),
    f"{ENGINE}/manifest.json": lambda: edgedet.open_engine(Path("study", ENGINE)),
    f"{ENGINE}/model.onnx": lambda: edgedet.open_engine(Path("study", ENGINE)),
    PROFILE: lambda: edgedet.report("study"),
    "study.json": lambda: edgedet.report("study"),
    "samples.json": lambda: edgedet.report("study"),
}


@pytest.fixture
def study():
    return shutil.copytree(SAMPLES[-1], Path("study"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_stored_artifact_opens_and_still_scores_as_it_did(sample):
    stored = json.loads((sample / PROFILE).read_text())
    (row,) = edgedet.report(sample).rows
    assert (row.accuracy, row.timings_ms) == (Accuracy(**stored["accuracy"]), stored["timings_ms"])
    assert row.accuracy.map > 0.1

    engines = [
        sample / ENGINE,
        edgedet.build_engine(sample / ONNX, runtime="onnxruntime").engine,
        edgedet.build_engine(sample / CHECKPOINT).engine,
    ]
    for engine in engines:
        measured = edgedet.profile(engine, data="shapes", threads=1)
        assert measured.accuracy.map == pytest.approx(row.accuracy.map, abs=0.02)


@pytest.mark.parametrize("file", [each for each in COMMANDS if each != f"{ENGINE}/model.onnx"])
def test_a_newer_format_is_refused(study, file):
    content = (study / file).read_bytes()
    (study / file).write_bytes(re.sub(rb'(format_version\\?": ?)1', rb"\g<1>9", content, count=1))
    with pytest.raises(InputError, match="newer format 9"):
        COMMANDS[file]()


@pytest.mark.parametrize("file", COMMANDS)
def test_a_file_cut_short_or_garbled_is_refused_by_name(study, file):
    whole, rng = (study / file).read_bytes(), random.Random(0)
    for _ in range(8):
        at = int(len(whole) * rng.random() ** 3)  # Headers are short, and come first.
        for damaged in (whole[:at], whole[:at] + rng.randbytes(64) + whole[at + 64 :]):
            (study / file).write_bytes(damaged)
            with pytest.raises(InputError, match=Path(file).name):
                COMMANDS[file]()


def test_weights_that_a_user_edits_with_their_own_library_still_open(study):
    model = onnx.load(study / ONNX)
    model.graph.doc_string = "pruned"
    onnx.save(model, study / ONNX)
    with safe_open(study / CHECKPOINT, "pt") as file:
        metadata = file.metadata()
    save_file(
        {k: v * 0 for k, v in load_file(study / CHECKPOINT).items()}, "b.safetensors", metadata
    )
    assert graph.read_model(study / ONNX)[1].classes == read_manifest(Path("b.safetensors")).classes


def clip():
    rng = np.random.default_rng(0)
    with video_writer(Path("clip.mp4"), 10, like=np.empty((64, 64))) as writer:
        for _ in range(40):
            writer.write(rng.integers(256, size=(64, 64, 3), dtype=np.uint8))
    return "clip.mp4"


def picture():
    cv2.imwrite("small.png", np.random.default_rng(0).integers(256, size=(30, 30, 3), dtype="u1"))
    return "small.png"


@pytest.mark.parametrize(
    "write",
    [
        lambda study: partial(edgedet.predict, study / ENGINE, clip(), out="out"),
        lambda study: partial(edgedet.predict, study / ENGINE, picture(), out="out"),
        lambda study: partial(edgedet.profile, study / ENGINE, out="out"),
        lambda study: partial(edgedet.build_engine, study / ONNX, runtime="openvino", out="out"),
        lambda study: partial(edgedet.report, study, out="out.html"),
    ],
    ids=["video", "image", "profile", "engine", "page"],
)
def test_a_full_disk_is_named_and_leaves_the_old_result(study, write):
    resource = pytest.importorskip("resource")

    def files():
        return {path: path.is_dir() or path.read_bytes() for path in Path().rglob("*")}

    command = write(study)
    command()
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError):
            command()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files() == before


@pytest.mark.parametrize(
    "change",
    [
        {"precision": "int4"},
        {"timings_ms": {}},
        {"timings_ms": {stage: [[1.0]] for stage in ("preprocess", "engine", "postprocess")}},
    ],
)
def test_a_profile_that_parses_but_cannot_be_ranked_is_refused(study, change):
    with editing(study / PROFILE) as profile:
        profile.update(change)
    with pytest.raises(InputError, match="damaged"):
        edgedet.report(study)
