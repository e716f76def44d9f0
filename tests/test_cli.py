import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from edgedet.cli.app import app
from edgedet.cli.terminal import progress_display
from tests.support import TINY_FLAGS, cut_off, editing, everything_in


def invoke(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def document(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_each_command_feeds_the_next_with_the_documented_fields(data):
    trained = document("train", data, "--epochs", 1, *TINY_FLAGS)
    assert trained["images_per_second"] > 0 and 0 <= trained["map"] <= 1
    onnx = document("export", trained["checkpoint"])["onnx"]
    built = document("build-engine", onnx, "--precision", "int8", "--data", data)
    assert built["engine"] == "engines/toy-fpn-64-openvino-int8"
    assert (built["runtime"], built["precision"]) == ("openvino", "int8")
    assert 0.9 < built["int8_share"] <= 1

    profile = document("profile", built["engine"], "--data", data)
    assert {"engine", "neck", "runtime", "precision", "device"} <= set(profile)
    assert {"map", "map50", "map75", "small", "medium", "large"} <= set(profile["accuracy"])
    for stage in ("preprocess", "engine", "postprocess", "total"):
        assert list(profile["latency_ms"][stage]) == ["p50", "p90", "p99"]

    report = document("report", "profiles")
    assert report["rows"] == [profile] == [report["recommendation"]]
    assert Path(report["report"]).is_file()

    image = data / "val/1.jpg"
    (found,) = document("predict", built["engine"], image, "--score-threshold", 0)
    assert found["image"] == str(image)
    assert list(found["detections"][0]) == ["box", "score", "class"]


def test_compare_prints_a_table_within_80_columns(data):
    result = invoke("compare", data, "--necks", "none", "--steps", 2, *TINY_FLAGS)
    table = [line.split() for line in result.stdout.splitlines() if line.startswith("none ")]
    assert [cells[:2] for cells in table[:2]] == [["none", "fp32"], ["none", "int8"]]
    assert sum(cells[-1] == "ship" for cells in table[:2]) == 1
    assert "studies/toy/report.html" in result.stdout


def test_list():
    parts = document("list")
    assert parts["necks"] == ["none", "fpn", "unet", "panet", "bifpn", "augfpn", "dla", "dilated"]
    assert {"heads", "assigners", "losses", "presets", "runtimes"} <= set(parts)
    lines = [line.split() for line in invoke("list").stdout.splitlines()]
    for group, summaries in parts["summaries"].items():
        assert list(summaries) == parts[group]
        for name, summary in summaries.items():
            words = [name, *summary.split()]
            assert any(line[-len(words) :] == words for line in lines)


def test_results_are_shown_to_people(trained, onnx_file, engine, data):
    assert (
        "multiply-adds"
        in invoke("build-engine", onnx_file, "--precision", "int8", "--data", data).stdout
    )
    assert f"mAP {trained.map:.3f}" in invoke("profile", engine, "--data", "shapes").stdout

    folder = shutil.copytree(engine, Path("[red]engine"))
    with editing(folder / "manifest.json") as manifest:
        manifest["model"]["classes"] = ["[/bold] :smile:"] * 4
    assert "[/bold] :smile:" in invoke("predict", folder, data / "val").stdout


def test_progress_gives_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr("edgedet.cli.terminal.monotonic", iter([0, 0, 20, 21]).__next__)
    with progress_display() as progress:
        for done in (0.0, 0.25, 0.26):
            progress("Training", done, "epoch 3")
    assert capsys.readouterr() == ("", "Training: 25% 1:00 left, epoch 3\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nowhere", "no dataset at nowhere"),
        ("train empty", "empty holds no COCO annotations"),
        ("train notes.txt", "not COCO JSON"),
        ("train shapes --out notes.txt", "will not be replaced"),
        ("compare shapes --necks fpn,bifnp", "Did you mean 'bifpn'"),
        ("compare shapes --necks ,", "No neck"),
        ("compare shapes --precisions int4", "Unknown precision 'int4'"),
        ("compare shapes --score-threshold 25", "from 0 to 1"),
        ("compare shapes --out .", "will not be replaced"),
        ("export missing.safetensors", "no checkpoint at"),
        ("export cut.safetensors", "cut off"),
        ("export {onnx}", "not a safetensors file"),
        ("export {checkpoint} --size 100", "multiple of 32"),
        ("build-engine cut.onnx", "cut off"),
        ("build-engine notes.txt", "not ONNX"),
        ("build-engine cut.safetensors", "cut off"),
        ("build-engine {checkpoint} --runtime openvino", "edgedet export"),
        ("build-engine {checkpoint} --batch 0", "batch of 0"),
        ("build-engine {onnx} --precision int8", "INT8 needs images"),
        ("build-engine {onnx} --precision int8 --data empty", "holds no images"),
        ("build-engine {onnx} --runtime onnxruntime --precision bf16", "no bf16 engines"),
        ("build-engine {onnx} --runtime openvin", "Did you mean 'openvino'"),
        ("profile empty", "no engine at empty"),
        ("profile {engine} --data {data} --split test", "no test split"),
        ("profile {engine} --threads 0", "0 threads"),
        ("profile {engine} --save-detections found.json", "--data"),
        ("profile {engine} --data shapes --save-detections notes.txt", "will not be replaced"),
        ("predict {engine} empty", "holds no images"),
        ("predict {engine} missing.jpg", "nothing at missing.jpg"),
        ("predict {engine} notes.txt", "not a known kind"),
        ("report empty", "holds no profiles"),
        ("report notes.txt", "cut off or damaged"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    command, cause, trained, onnx_file, engine, data
):
    Path("empty").mkdir()
    Path("notes.txt").write_text("precious")
    cut_off(Path(shutil.copy(onnx_file, "cut.onnx")))
    cut_off(Path(shutil.copy(trained.checkpoint, "cut.safetensors")))
    before = everything_in(Path())
    paths = {"onnx": onnx_file, "checkpoint": trained.checkpoint, "engine": engine, "data": data}

    result = invoke(*(word.format(**paths) for word in command.split()))

    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert (everything_in(Path()), Path("notes.txt").read_text()) == (before, "precious")
