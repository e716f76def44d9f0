import platform
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.numpy_helper import to_array

import edgedet
from edgedet import EdgedetError, InputError
from edgedet.deploy.choose import choose_targets, fastest_runtime
from edgedet.deploy.engine import Engine
from edgedet.runtimes.onnxruntime import safe_weight_bits
from edgedet.runtimes.openvino import OpenVino, core
from tests.support import cut_off, editing, run_python

HAS_BF16 = "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
needs_bf16 = pytest.mark.skipif(not HAS_BF16, reason="this CPU has no BF16")


@pytest.mark.parametrize(
    ("runtime", "precision", "tolerance"),
    [
        ("onnxruntime", "fp32", 1e-4),
        ("onnxruntime", "int8", 0.08),
        ("openvino", "fp32", 1e-4),
        pytest.param("openvino", "bf16", 0.04, marks=needs_bf16),
        ("openvino", "int8", 0.08),
    ],
)
def test_engines_score_as_training_did(engines, trained, runtime, precision, tolerance):
    measured = edgedet.profile(engines(runtime, precision).engine, data="shapes")
    assert (measured.runtime, measured.precision) == (runtime, precision)
    assert measured.accuracy.map == pytest.approx(trained.map, rel=tolerance)


@pytest.mark.parametrize(
    ("precision", "kernels"),
    [("fp32", {"f32"}), pytest.param("bf16", {"bf16"}, marks=needs_bf16), ("int8", {"u8", "i8"})],
)
def test_openvino_runs_the_precision_asked_for_and_decodes_in_fp32(engines, precision, kernels):
    compiled = OpenVino()._compile(engines("openvino", precision).engine, precision, threads=1)
    layers = [
        {key: value.astype(str) for key, value in op.get_rt_info().items()}
        for op in compiled.get_runtime_model().get_ops()
    ]
    hidden = [each for each in layers if each["layerType"] == "Convolution"]
    hidden = [each for each in hidden if "backbone/" in each["originalLayersNames"]]
    assert hidden and {each["runtimePrecision"] for each in hidden} <= kernels
    arithmetic = [each for each in layers if each["layerType"] in ("Eltwise", "Subgraph")]
    decoding = [each for each in arithmetic if "decode/" in each["originalLayersNames"]]
    assert {each["runtimePrecision"] for each in decoding} == {"f32"}


def test_int8_calibrates_on_training_images_only(engines):
    manifest = engines("openvino", "int8").manifest
    assert manifest.calibrated_on.images == 64
    assert set(manifest.calibrated_on.hashes.split()) < set(
        manifest.model.trained_on.hashes.split()
    )


def test_a_cpu_that_would_overflow_gets_narrower_weights(onnx_file, data, monkeypatch):
    def build(bits):
        monkeypatch.setattr("edgedet.runtimes.onnxruntime.safe_weight_bits", lambda: bits)
        built = edgedet.build_engine(onnx_file, runtime="onnxruntime", precision="int8", data=data)
        constants = onnx.load(built.engine / "model.onnx").graph.initializer
        weights = [to_array(each) for each in constants if each.data_type == onnx.TensorProto.INT8]
        return built.engine, max(np.abs(each.astype(int)).max() for each in weights)

    (wide, widest), (narrow, narrowest) = build(8), build(7)
    assert widest == 127 and 2 * 255 * narrowest < 2**15
    assert Engine.read(narrow).manifest.int8_weight_bits == 7
    with pytest.raises(InputError, match="would overflow"):
        Engine.read(wide)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 kernels saturate")
def test_the_overflow_probe_agrees_with_the_cpus_flags():
    flags = torch.cpu.get_capabilities()
    assert safe_weight_bits() == (8 if flags["avx512_vnni"] or flags["avx_vnni"] else 7)


def test_the_default_runtime_is_the_fastest_that_runs(monkeypatch):
    assert fastest_runtime() == "openvino"
    monkeypatch.delitem(sys.modules, "edgedet.runtimes.openvino")
    monkeypatch.delattr("edgedet.runtimes.openvino")
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert fastest_runtime() == "onnxruntime"
    with pytest.raises(EdgedetError, match=r"\[openvino\]"):
        choose_targets(["openvino"], ["fp32"])


@needs_bf16
def test_a_pair_may_be_skipped_but_not_a_whole_precision():
    targets, skipped = choose_targets(["openvino", "onnxruntime"], ["fp32", "bf16"])
    assert targets == [("openvino", "fp32"), ("openvino", "bf16"), ("onnxruntime", "fp32")]
    assert skipped == ["Skipped: onnxruntime has no bf16 here."]
    with pytest.raises(InputError, match="no fp16 engines"):
        choose_targets(["openvino"], ["fp32", "fp16"])


@pytest.mark.parametrize("file", ["model.xml", "model.bin", "manifest.json"])
def test_a_cut_off_engine_is_refused(engines, file):
    folder = shutil.copytree(engines("openvino", "fp32").engine, Path("copy"))
    cut_off(folder / file)
    with pytest.raises(InputError, match=f"{file} is .*cut off"):
        Engine.read(folder)


def test_a_newer_format_is_refused(engine):
    folder = shutil.copytree(engine, Path("copy"))
    with editing(folder / "manifest.json") as manifest:
        manifest["format_version"] += 1
    with pytest.raises(InputError, match="Upgrade edgedet"):
        Engine.read(folder)


@pytest.mark.parametrize(
    "image",
    [np.zeros((9, 9, 3)), np.zeros((9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), "a.jpg"],
)
def test_an_open_engine_takes_only_rgb_bytes(engine, image):
    with pytest.raises(InputError, match="uint8 RGB"):
        edgedet.open_engine(engine)(image)


INTERRUPTED = """
import gc, signal, sys, edgedet
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
engines = [edgedet.open_engine(sys.argv[1]) for _ in range(2)]
while engines:
    del engines[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_still_works_once_openvino_engines_are_freed(engines):
    assert run_python(INTERRUPTED, engines("openvino", "fp32").engine).stdout == "interrupted\n"
