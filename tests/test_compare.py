import shutil
from pathlib import Path

import cv2
import pytest

import edgedet
from edgedet import InputError
from edgedet.measure.latency import Stopwatch
from edgedet.reporting.conditions import conditions
from edgedet.reporting.table import tabulate
from edgedet.study import making, work
from edgedet.training.workshop import Workshop
from tests.support import TINY, editing, everything_in


@pytest.fixture(scope="module")
def compared(data, tmp_path_factory):
    """Two necks by the clock, and the order that their engines were timed in."""
    order, time = [], Stopwatch.time

    def spy(watch, calls):
        order.append(watch.predictor.model.recipe.neck)
        time(watch, calls)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stopwatch, "time", spy)
        out = tmp_path_factory.mktemp("study")
        return edgedet.compare(data, necks="none, fpn,", minutes=0.03, out=out, **TINY), order


def test_a_row_per_neck_and_precision_under_equal_conditions(compared):
    result, order = compared
    assert [(row.neck, row.precision) for row in result.rows] == [
        (neck, precision) for neck in ("none", "fpn") for precision in ("fp32", "int8")
    ]
    assert (
        len({row.manifest.model.recipe.but(neck="fpn", p6_from=None) for row in result.rows}) == 1
    )
    assert sorted(order[:4]) == sorted(order[-4:]) == ["fpn", "fpn", "none", "none"]
    assert result.recommendation in result.rows
    assert (result.failures, result.notes) == ([], [])


def test_the_conditions_name_what_the_rows_share(compared):
    assert conditions(compared[0].rows)["Detector"] == "test_resnet, lite head, width 32, P3-P5"


def test_every_artifact_is_kept(compared):
    result, _ = compared
    assert everything_in(result.folder / "models") == [
        f"{neck}-160x128.{kind}"
        for neck in ("fpn", "none")
        for kind in ("onnx", "recipe.toml", "safetensors")
    ]
    assert all(edgedet.open_engine(row.engine).classes for row in result.rows)
    assert cv2.imread(str(result.plot)).std() > 10


def test_report_rebuilds_the_page_from_a_moved_study(compared):
    result, _ = compared
    again = edgedet.report(shutil.copytree(result.folder, "moved"), plot="plot.svg")
    assert [row.latency_ms for row in again.rows] == [row.latency_ms for row in result.rows]
    assert again.recommendation.engine.parent == Path("moved/engines")
    page = again.report.read_text()
    for row in again.rows:
        assert f"<td>{row.latency_ms.total.p50:.2f}</td>" in page
    assert "http:" not in page and "Median latency" in Path("plot.svg").read_text()


def test_one_failed_row_loses_no_other_and_no_data_means_no_map(monkeypatch):
    def fails_in_int8(*args, **kwargs):
        if kwargs["precision"] == "int8":
            raise RuntimeError("out of luck")
        return edgedet.build_engine(*args, **kwargs)

    monkeypatch.setattr(work, "build_engine", fails_in_int8)
    result = edgedet.compare(necks=["fpn"], precisions=["int8", "fp32"], **TINY)

    ((row,), (failure,)) = result.rows, result.failures
    assert (row.precision, row.accuracy, row.latency_ms.total) == ("fp32", None, None)
    assert result.recommendation is None
    assert failure.row == "fpn-160x128-openvino-int8"
    assert "out of luck" in result.report.read_text()
    assert edgedet.report(result.folder).notes == result.notes


def test_a_failure_in_the_first_trial_or_in_timing_loses_only_its_row(data, monkeypatch):
    trial, time = Workshop.seconds_per_step, Stopwatch.time

    def panet_runs_out(workshop, recipes):
        return 1 / (recipes[0].neck != "panet") * trial(workshop, recipes)

    def none_stops(watch, calls):
        assert watch.predictor.model.recipe.neck != "none"
        time(watch, calls)

    monkeypatch.setattr(Workshop, "seconds_per_step", panet_runs_out)
    monkeypatch.setattr(Stopwatch, "time", none_stops)
    options = TINY | {"size": None, "sizes": [(96, 64)], "precisions": "fp32", "steps": 1}
    result = edgedet.compare(data, necks="none,fpn,panet", **options)
    assert [row.neck for row in result.rows] == ["fpn"]
    assert [each.row for each in result.failures] == ["panet-96x64", "none-96x64-openvino-fp32"]


def test_an_interrupted_study_keeps_its_work_and_the_earlier_study(compared, data, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    folder = shutil.copytree(compared[0].folder, Path("earlier"))
    monkeypatch.setattr(making, "export", interrupt)
    with pytest.raises(KeyboardInterrupt) as stop:
        edgedet.compare(data, necks="panet", steps=1, out=folder, **TINY)

    (kept,) = folder.rglob("panet*.safetensors")
    assert str(kept.parents[3]) in stop.value.__notes__[0]
    assert len(edgedet.report(folder).rows) == 4


def test_a_study_that_holds_an_edited_recipe_is_not_replaced(compared):
    folder = shutil.copytree(compared[0].folder, Path("earlier"))
    with (folder / "models/fpn-160x128.recipe.toml").open("a") as file:
        file.write("# my notes")
    with pytest.raises(InputError, match="was edited"):
        edgedet.compare(necks="none", out=folder, **TINY)


@pytest.mark.parametrize(("field", "value"), [("backbone", "test_resnet.r160_in1k"), ("depth", 2)])
def test_rows_that_differ_in_one_detail_are_told_apart(compared, field, value):
    folder = shutil.copytree(compared[0].folder / "profiles", Path("profiles"))
    with editing(folder / "fpn-160x128-openvino-int8.json") as profile:
        profile["manifest"]["model"]["recipe"][field] = value
    table = tabulate(edgedet.report(folder).rows)
    assert len({table.design(index) for index in range(4)}) == 3
    assert field.capitalize() in table.headings


def test_a_design_that_cannot_work_stops_the_study_before_training(data):
    with pytest.raises(InputError, match="hierarchical"):
        edgedet.compare(data, backbones="test_resnet,test_vit", **TINY | {"backbone": None})
    assert everything_in(Path()) == []


def test_rows_are_named_by_what_varied_and_say_what_it_forced(data):
    result = edgedet.compare(data, assigners="atss,uniform", precisions="fp32", steps=1, **TINY)
    plain, forced = result.rows
    assert (plain.notes, len(forced.notes), forced.neck) == ([], 3, "dilated")
    again = edgedet.report(result.folder)
    assert again.notes == result.notes == [f"uniform: {note}" for note in forced.notes]
    table = tabulate(again.rows)
    assert table.headings[: table.name_columns] == ["Assigner", "Precision"]
    assert [cells[0] for cells in table.marked_rows] == ["atss", "uniform*"]
