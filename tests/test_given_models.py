"""`compare --models`, and the torch runtime that takes checkpoints."""

import shlex
import shutil
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import edgedet
from edgedet import InputError
from edgedet.cli.app import app
from edgedet.reporting.table import tabulate
from tests.support import TINY, cut_off, editing, everything_in


def test_the_torch_runtime_scores_as_training_did(trained, engines):
    threads = torch.get_num_threads()
    built = edgedet.build_engine(trained.checkpoint, batch=2)
    assert (built.runtime, built.manifest.gpu) == ("torch", None)
    assert (built.engine / "model.safetensors").read_bytes() == trained.checkpoint.read_bytes()
    assert built.manifest.multiply_adds == engines("onnxruntime", "fp32").manifest.multiply_adds
    measured = edgedet.profile(built.engine, data="shapes", threads=threads + 1)
    assert measured.accuracy.map == pytest.approx(trained.map, abs=1e-4)
    assert (measured.protocol.threads, torch.get_num_threads()) == (threads + 1, threads)
    assert (measured.latency_ms.compute, measured.gpu_states) == (None, None)


def test_the_torch_runtime_never_trades_a_gpu_for_the_cpu(trained):
    with pytest.raises(InputError, match="fp16 only on an NVIDIA GPU"):
        edgedet.build_engine(trained.checkpoint, precision="fp16")
    folder = edgedet.build_engine(trained.checkpoint).engine
    with editing(folder / "manifest.json") as manifest:
        sizes = {"multiprocessors": 8, "memory_mib": 8000}
        manifest["gpu"] = {"name": "Orin", "compute_capability": "8.7", **sizes}
    with pytest.raises(InputError, match=r"built for Orin .* no NVIDIA GPU"):
        edgedet.profile(folder)


def test_each_runtime_names_the_file_that_it_takes(trained, onnx_file):
    with pytest.raises(InputError, match="runs a checkpoint"):
        edgedet.build_engine(onnx_file, runtime="torch")
    with pytest.raises(InputError, match="edgedet export"):
        edgedet.build_engine(trained.checkpoint, runtime="openvino")


def test_rows_are_named_after_their_files(onnx_file, data):
    Path("more").mkdir()
    for name in ("a.onnx", "more/A.ONNX", "more/a.onnx", "more/b, c.onnx"):
        shutil.copy(onnx_file, name)
    Path("more/._b.onnx").write_text("macOS's notes")
    result = edgedet.compare(data, models="./a.onnx, more,a.onnx", precisions="fp32")
    table = tabulate(edgedet.report(result.folder).rows)
    assert table.headings[:2] == ["Model", "Precision"]
    assert sorted(cells[0] for cells in table.rows) == sorted(
        ["A", "a.onnx", "more/a.onnx", "b, c"]
    )
    assert len({row.engine.name.lower() for row in result.rows}) == 4
    assert len({row.accuracy for row in result.rows}) == 1


def test_a_checkpoint_stands_beside_a_new_design_on_both_kinds_of_runtime(trained, data):
    options = {"runtimes": "onnxruntime,torch", "precisions": "fp32", "steps": 1} | TINY
    before = everything_in(trained.checkpoint.parent)
    result = edgedet.compare(data, models=trained.checkpoint, necks="none", **options)
    assert [(row.neck, row.runtime) for row in result.rows] == [
        (neck, runtime) for neck in ("none", "fpn") for runtime in ("onnxruntime", "torch")
    ]
    assert result.rows[2].accuracy.map == pytest.approx(result.rows[3].accuracy.map, abs=1e-4)
    assert everything_in(trained.checkpoint.parent) == before

    cut_off(result.rows[0].engine / "model.onnx")
    with pytest.raises(InputError) as refusal:
        edgedet.profile(result.rows[0].engine)
    command = shlex.split(str(refusal.value).partition("run: edgedet ")[2])
    assert CliRunner().invoke(app, command).exit_code == 0
    assert edgedet.open_engine(result.rows[0].engine).classes


def test_without_data_int8_is_skipped_unless_asked_for(onnx_file):
    result = edgedet.compare(models=[onnx_file])
    assert [(row.precision, row.accuracy) for row in result.rows] == [("fp32", None)]
    assert "int8 needs images" in result.notes[0]
    with pytest.raises(InputError, match="int8 needs images"):
        edgedet.compare(models=onnx_file, precisions="fp32,int8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "in/a.onnx,absent.onnx"}, "no ONNX file at absent"),
        ({"models": "in/a.onnx,half.onnx"}, "half.onnx is cut off"),
        ({"models": " , "}, "No model was given"),
        ({"models": "in", "minutes": 3}, "--minutes is for training"),
        ({"models": "in", "runtimes": "torch"}, "runs a checkpoint"),
        ({"models": "in", "out": "in"}, "would replace it"),
        ({"models": "in", "workspace_mib": 0}, "workspace of 0"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(onnx_file, options, message):
    Path("in").mkdir()
    shutil.copy(onnx_file, "in/a.onnx")
    cut_off(Path(shutil.copy(onnx_file, "half.onnx")))
    with pytest.raises(InputError, match=message):
        edgedet.compare("shapes", **options)
    assert everything_in(Path()) == ["half.onnx", "in", "in/a.onnx"]


def test_an_engines_own_file_is_neither_mistaken_for_fp32_nor_replaced(engines, engine):
    quantized = engines("onnxruntime", "int8").engine
    with pytest.raises(InputError, match="already quantized"):
        edgedet.compare(models=quantized)
    with pytest.raises(InputError, match="already quantized"):
        edgedet.build_engine(quantized / "model.onnx")
    with pytest.raises(InputError, match="would replace it"):
        edgedet.build_engine(engine / "model.onnx", out=engine)


def test_scoring_only_a_held_out_part_is_noted(onnx_file, data):
    result = edgedet.compare(data / "annotations/instances_val.json", models=onnx_file)
    assert [row.protocol.images.images for row in result.rows] == [4, 4]
    assert result.notes[0].startswith("Only 4 of 24 images were scored")


def test_a_model_of_other_classes_is_named(onnx_file, patches):
    with pytest.raises(InputError, match=r"toy\.onnx: .* classes that this model does not"):
        edgedet.compare(patches, models=onnx_file)
