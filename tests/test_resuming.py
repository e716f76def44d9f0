"""Runs that are stopped go on from where they were, to the same result."""

import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import edgedet
from edgedet import EdgedetError
from edgedet.models.checkpoint import read_manifest
from edgedet.study import course, work
from edgedet.training import snapshots
from edgedet.training.learner import Learner
from tests.support import TINY, editing, everything_in

SMALL = TINY | {"size": 64, "device": "cpu"}


@pytest.fixture(autouse=True)
def saving_at_every_step(monkeypatch):
    monkeypatch.setattr(snapshots.Snapshots, "is_due", lambda self, seconds: True)


def stopping(task, after):
    calls = count(1)

    def progress(name, done, detail=""):
        if name.endswith(task) and done and next(calls) == after:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    "design",
    [{}, {"preset": "augfpn", "rois": 8, "width": 8}],
    ids=["default", "random sampling and an auxiliary head"],
)
def test_a_run_stopped_again_and_again_equals_an_unbroken_one(data, design):
    options = SMALL | design | {"steps": 6}
    whole = edgedet.train(data, out="whole.safetensors", **options)
    for task, after in [("Training", 1), ("Training", 4), ("Scoring", 1)]:
        with pytest.raises(KeyboardInterrupt):
            edgedet.train(data, progress=stopping(task, after), **options)
    resumed = edgedet.train(data, **options)
    assert (whole.resumed_at, resumed.resumed_at) == (None, 6)
    assert resumed.checkpoint.read_bytes() == whole.checkpoint.read_bytes()
    assert len(everything_in("checkpoints")) == 2


def test_a_run_by_the_clock_keeps_the_time_that_it_has_used(data, monkeypatch):
    monkeypatch.setattr("edgedet.training.loop.perf_counter", count(step=10).__next__)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            edgedet.train(data, minutes=1, progress=stopping("Training", 2), **SMALL)
    resumed = edgedet.train(data, minutes=1, **SMALL)
    assert (resumed.resumed_at, resumed.steps, resumed.seconds) == (4, 6, 60)


def test_other_options_or_labels_start_afresh(data):
    copy = Path(shutil.copytree(data, "toy"))
    with pytest.raises(KeyboardInterrupt):
        edgedet.train(copy, steps=2, progress=stopping("Training", 1), **SMALL)
    assert edgedet.train(data, steps=2, seed=1, **SMALL).resumed_at is None
    with editing(copy / "annotations/instances_train.json") as document:
        document["annotations"][0]["bbox"][2] += 1
    assert edgedet.train(copy, steps=2, **SMALL).resumed_at is None
    assert edgedet.train(data, steps=2, **SMALL).resumed_at == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda loss: loss * torch.nan, "the loss is nan"),
        (lambda loss: (loss * 0).sqrt(), "the gradients are not finite"),
    ],
)
def test_divergence_names_its_cause_and_keeps_the_last_good_weights(
    data, monkeypatch, spoil, cause
):
    earlier = edgedet.train(data, steps=1, out="a.safetensors", **SMALL).checkpoint.read_bytes()
    calls, forward = count(1), Learner.forward
    with monkeypatch.context() as patch, pytest.raises(EdgedetError, match=f"step 5: {cause}"):
        spoilt = lambda *args: spoil(forward(*args)) if next(calls) == 5 else forward(*args)  # noqa: E731
        patch.setattr(Learner, "forward", spoilt)
        edgedet.train(data, steps=5, out="a.safetensors", **SMALL)
    assert everything_in(Path()) == ["a-last-good.safetensors", "a.recipe.toml", "a.safetensors"]
    assert Path("a.safetensors").read_bytes() == earlier
    assert read_manifest(Path("a-last-good.safetensors")).recipe.steps == 1
    assert edgedet.train(data, init="a-last-good.safetensors", steps=1).steps == 1


def test_a_rate_that_ruins_the_first_step_leaves_nothing(data):
    with pytest.raises(EdgedetError, match=r"diverged at step 2.*below 1e\+30\.$"):
        edgedet.train(data, steps=30, learning_rate=1e30, **SMALL)
    assert everything_in(Path()) == []


def test_a_study_goes_on_and_does_nothing_twice(data, monkeypatch):
    options = SMALL | {"necks": "none,fpn", "steps": 3, "runtimes": "torch", "threads": 1}
    whole = edgedet.compare(data, out="whole", **options)
    steps, builds, descend = [], [], Learner.descend
    monkeypatch.setattr(Learner, "descend", lambda *a, **k: steps.append(a[2]) or descend(*a, **k))
    monkeypatch.setattr(
        work, "build_engine", lambda *a, **k: builds.append(a) or edgedet.build_engine(*a, **k)
    )
    for task, after in [("Training", 2), ("Training", 2), ("Scoring", 30), ("Timing", 1)]:
        with pytest.raises(KeyboardInterrupt):
            edgedet.compare(data, progress=stopping(task, after), **options)
    resumed = edgedet.compare(data, **options)
    assert (len([rate for rate in steps if rate]), len(builds)) == (6, 2)
    assert everything_in(resumed.folder) == everything_in(whole.folder)
    assert [row.manifest for row in resumed.rows] == [row.manifest for row in whole.rows]
    assert list(Path("studies").iterdir()) == [resumed.folder]


def test_a_study_by_the_clock_keeps_its_steps_on_another_machine(data, monkeypatch):
    options = SMALL | {"necks": "none,fpn", "minutes": 1, "runtimes": "torch", "threads": 1}
    monkeypatch.setattr("edgedet.training.loop.perf_counter", count(step=30).__next__)
    with pytest.raises(KeyboardInterrupt):
        edgedet.compare(data, out="study", progress=stopping("Training", 3), **options)
    Path("study").mkdir()
    monkeypatch.setattr("edgedet.training.loop.perf_counter", count(step=10).__next__)
    monkeypatch.setattr(course, "this_host", lambda: SimpleNamespace(cpu="a faster one"))
    resumed = edgedet.compare(data, out="study", **options)
    assert [row.manifest.model.recipe.steps for row in resumed.rows] == [2, 2]
    assert list(Path().iterdir()) == [Path("study")]
