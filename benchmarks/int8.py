"""Guarded INT8 against NNCF's accuracy-controlled quantization, both for OpenVINO.

    python benchmarks/int8.py ONNX CALIBRATION DATA

It needs `pip install nncf`. Both sides get the same images, the same measure of loss and a relative
limit of 1%. Each result is then scored on DATA, which neither has seen.
"""

import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import edgedet

os.environ.setdefault("NNCF_CI", "1")  # its switch for telemetry
import nncf
import openvino

from edgedet import graph
from edgedet.accuracy import detect_all, score
from edgedet.datasets.source import open_calibration_images, open_dataset
from edgedet.defaults import MAX_DROP, SCORING_THRESHOLD
from edgedet.deploy.guard import Standard
from edgedet.deploy.inputs import Inputs
from edgedet.deploy.lowering import CHECKED_IMAGES
from edgedet.postprocess import select
from edgedet.predictor import Predictor
from edgedet.progress import silent
from edgedet.runtimes.onnxruntime import Session, safe_weight_bits
from edgedet.runtimes.openvino import Request, core

THRESHOLD = 0.001
# By default NNCF ranks on up to 300 images, which takes it several times as long.
RANKING_IMAGES = 8
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}


def with_nncf(source: Path, calibration: str) -> openvino.Model:
    model, manifest = graph.read_model(source)
    images = open_calibration_images(calibration, manifest.classes)
    inputs = Inputs.of(images, manifest, CHECKED_IMAGES, silent)
    fp32 = Session(model.SerializeToString(), manifest)
    yardstick = Standard.of(fp32, inputs, True, MAX_DROP, silent).yardstick

    def validate(compiled: openvino.CompiledModel, indices: list[int]) -> tuple[float, list]:
        """The share of mAP kept, and the outputs, by whose changes NNCF ranks its quantizers."""
        indices = list(indices)
        outputs = [
            [each.copy() for each in pair]
            for pair in inputs.chosen(indices).through(Request(lambda: compiled))
        ]
        if len(indices) < len(inputs):
            return 1.0, outputs
        found = {
            index: select(
                *pair, inputs.placements[index], manifest.postprocessing, SCORING_THRESHOLD
            )
            for index, pair in zip(indices, outputs, strict=True)
        }
        return 1 - yardstick.loss([found[index] for index in sorted(found)]).share, outputs

    dataset = nncf.Dataset(list(range(len(inputs))), lambda index: inputs.canvases[index][None])
    # Its default guards only the first layer against saturation, where the CPU has no VNNI.
    fix = nncf.OverflowFix.ENABLE if safe_weight_bits() < 8 else None
    return nncf.quantize_with_accuracy_control(
        core().read_model(source),
        dataset,
        dataset,
        validate,
        max_drop=MAX_DROP,
        drop_type=nncf.DropType.RELATIVE,
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            ranking_subset_size=RANKING_IMAGES
        ),
    )


def main(onnx: str, calibration: str, data: str) -> None:
    nncf.set_log_level(logging.INFO if os.environ.get("VERBOSE") else logging.ERROR)
    model, manifest = graph.read_model(Path(onnx))
    split = open_dataset(data).scoring(None, [])

    def map_of(predictor: Predictor) -> float:
        return score(split, detect_all(predictor, split, silent)).map

    fp32 = map_of(Predictor(Session(model.SerializeToString(), manifest), manifest, THRESHOLD))
    print(f"FP32: mAP {fp32:.4f}", flush=True)

    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        built = edgedet.build_engine(
            onnx, runtime="openvino", precision="int8", data=calibration, out=out
        )
        ours = time.perf_counter() - start
        kept = map_of(edgedet.open_engine(out, score_threshold=THRESHOLD))
    print(
        f"edgedet: {ours:.0f} s, mAP {kept:.4f} ({kept / fp32:.1%}), {built.int8_share:.1%} of "
        f"multiply-adds in INT8, {len(built.manifest.check.float_layers)} layers in float",
        flush=True,
    )

    start = time.perf_counter()
    quantized = with_nncf(Path(onnx), calibration)
    theirs = time.perf_counter() - start
    runner = Request(lambda: core().compile_model(quantized, "CPU", SETTINGS))
    kept = map_of(Predictor(runner, manifest, THRESHOLD))
    print(f"NNCF: {theirs:.0f} s ({theirs / ours:.1f}× ours), mAP {kept:.4f} ({kept / fp32:.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
