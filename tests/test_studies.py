"""Studies that scale: reuse, budgets, seeds and screening. The torch runtime needs no export."""

import json
import os
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import edgedet
from edgedet import InputError
from edgedet.cli.app import app
from edgedet.manifest import StudyManifest
from edgedet.models.backbone import Backbone
from edgedet.models.checkpoint import read_manifest
from edgedet.study import head_start
from edgedet.study.work import Failure
from edgedet.training.learner import Learner
from edgedet.training.workshop import Workshop
from tests.support import TINY, everything_in

SMALL = TINY | {"size": 64, "runtimes": "torch", "threads": 1}


@pytest.fixture
def trainings(monkeypatch):
    necks, fit = [], Workshop.fit

    def spy(workshop, recipes, *arguments):
        necks.append([recipe.neck for recipe in recipes])
        return fit(workshop, recipes, *arguments)

    monkeypatch.setattr(Workshop, "fit", spy)
    return necks


def steps_of(study):
    return {row.manifest.model.recipe.steps for row in study.rows}


@pytest.mark.parametrize("out", [None, "study"])
def test_adding_a_neck_trains_only_it_for_as_many_steps(data, trainings, out):
    first = edgedet.compare(data, necks="none", minutes=0.002, out=out, **SMALL)
    second = edgedet.compare(data, necks="none,fpn", minutes=0.002, out=out, **SMALL)
    assert (trainings, second.reused) == ([["none"], ["fpn"]], ["none-64"])
    assert steps_of(second) == steps_of(first)
    assert second.rows[0].protocol.started > first.rows[0].protocol.started


def test_nothing_trained_otherwise_is_reused(data, patches):
    options = SMALL | {"necks": "none", "steps": 1}
    edgedet.compare(data, **options)
    assert not edgedet.compare(patches, **options).reused
    for change in ({"steps": 2}, {"steps": None, "minutes": 0.001}, {"learning_rate": 0.1}):
        assert not edgedet.compare(data, **options | change).reused


def test_a_design_over_the_budget_is_listed_but_not_trained(data, trainings):
    options = SMALL | {"size": None, "sizes": "64,512", "steps": 1}
    small, large = (row.latency_ms.engine.p50 for row in edgedet.compare(**options).rows)
    study = edgedet.compare(data, budget_ms=(small * large) ** 0.5, seeds=2, **options)
    assert len(trainings) == 2
    assert [row.manifest.model.recipe.seed for row in study.rows] == [0, 1, 0]
    assert [row.accuracy is None for row in study.rows] == [False, False, True]
    assert study.rows[2].ruled_out in study.report.read_text()
    assert study.rows[2].manifest.model.classes == study.rows[0].manifest.model.classes


def test_screening_computes_features_once_and_equals_training_alone(data, trainings, monkeypatch):
    passes, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda *a: passes.append(a[1]) or forward(*a))
    monkeypatch.setattr("edgedet.measure.rounds.CALLS_FOR_P99", 400)
    counts = []
    progress = lambda task, done, detail="": "epoch" in detail and counts.append(len(passes))  # noqa: E731
    study = edgedet.compare(
        data, necks="dilated,fpn", steps=9, screen=True, progress=progress, **SMALL
    )
    assert trainings == [["dilated", "fpn"]]
    assert counts == [counts[0], counts[0] + 1, counts[0] + 2]
    assert [row.screening for row in study.rows] == [True, True]
    assert all(len(row.samples("total")) < 400 and "briefly" in row.notes[-1] for row in study.rows)
    for neck in ("dilated", "fpn"):
        alone = edgedet.train(data, recipe=study.folder / f"models/{neck}-64.recipe.toml")
        together = study.folder / f"models/{neck}-64.safetensors"
        assert alone.checkpoint.read_bytes() == together.read_bytes()


def test_a_design_that_diverges_in_a_screening_loses_only_its_row(data, monkeypatch):
    def spoilt(learner, loss, rate):
        return descend(learner, loss, rate) and not (learner.recipe.neck == "none" and rate > 0.05)

    descend = Learner.descend
    monkeypatch.setattr(Learner, "descend", spoilt)
    study = edgedet.compare(data, necks="none,fpn", steps=12, screen=True, **SMALL)
    ((row,), (failure,)) = study.rows, study.failures
    assert (row.neck, failure.row) == ("fpn", "none-64")
    assert read_manifest(study.folder / failure.reason.split()[-1].rstrip(".")).is_trained


def test_the_command_repeats_the_study_and_names_no_folder(data):
    study = edgedet.compare(data, necks=["none"], steps=1, levels=(3, 5), **SMALL)
    command = StudyManifest.read(study.folder / "study.json").command
    assert command.startswith("edgedet compare PATH/TO/toy --necks none")
    words = shlex.split(command.replace("PATH/TO", str(data.parent)))[1:]
    again = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    assert again["reused"] == ["none-64"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "1 to 32"),
        ({"data": None, "seeds": 2}, "needs a dataset"),
        ({"data": None, "screen": True}, "needs a dataset"),
        ({"screen": True, "models": "a.onnx"}, "only one"),
        ({"ray": "local", "models": "a.onnx"}, "--ray is for training"),
        ({"budget_ms": 0}, "over 0"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(options, message):
    with pytest.raises(InputError, match=message):
        edgedet.compare(**{"data": "shapes"} | options)
    assert everything_in(Path()) == []


def test_a_head_start_runs_in_other_processes_and_survives_failures(monkeypatch):
    monkeypatch.setattr(head_start, "this_host", lambda: SimpleNamespace(cores=2))
    tasks = [lambda n=n: Path(f"{1 // n}-{n}").write_text(str(os.getpid())) for n in range(4)]
    head_start.head_start("Writing", tasks, lambda *arguments: None)
    writers = [path.read_text() for path in Path().iterdir()]
    assert len(writers) == 3 and str(os.getpid()) not in writers


@pytest.mark.parametrize("path", ["/home/ann/my data/3.png", "C:\\Users\\ann\\3.png"])
def test_a_failure_on_the_page_names_no_folder(path):
    note = str(Failure(row="a", reason=f"{path} is cut off (1/2 read). See docs/datasets.md."))
    assert note == f"a failed: …{path[-6:]} is cut off (1/2 read). See docs/datasets.md."
