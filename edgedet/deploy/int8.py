"""Static INT8: which nodes get Q/DQ pairs. ONNX Runtime calibrates and inserts them."""

import tempfile
from collections.abc import Iterable, Iterator
from copy import deepcopy
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from edgedet import graph
from edgedet.datasets.dataset import Sample, Split
from edgedet.deploy.channels import measure_convolutions, store_convolutions
from edgedet.deploy.conditioning import equalise, round_weights
from edgedet.images import Image
from edgedet.manifest import ModelManifest
from edgedet.preprocess import blank_batch, letterbox
from edgedet.progress import Progress, track
from edgedet.quiet import quietly
from edgedet.runtimes import Int8Layout

CONDITIONING_IMAGES = 48
# By weight bits, as ONNX Runtime's symmetric ranges have them.
_LARGEST_LEVEL = {8: 127, 7: 64}


def to_int8(
    model: onnx.ModelProto,
    manifest: ModelManifest,
    images: Split,
    layout: Int8Layout,
    progress: Progress,
) -> onnx.ModelProto:
    samples = images.samples
    model = deepcopy(model)
    nodes = _nodes_to_quantize(model, layout)
    names = [node.name for node in nodes]

    measured = track(samples[:CONDITIONING_IMAGES], "Measuring channels", progress)
    convolutions = measure_convolutions(model, _batches(measured, manifest))
    equalise(model.graph, convolutions)
    for each in convolutions:
        if each.node.name in names:
            round_weights(each, largest_level=_LARGEST_LEVEL[layout.weight_bits])
    store_convolutions(model, convolutions)

    op_types = sorted({node.op_type for node in nodes})
    with tempfile.TemporaryDirectory() as folder, quietly():
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantize_static(
            source,
            result,
            _Feed(_batches(track(samples, "Calibrating", progress), manifest)),
            op_types_to_quantize=op_types,
            nodes_to_quantize=names,
            per_channel=True,
            reduce_range=layout.weight_bits < 8,
            activation_type=QuantType.QInt8 if layout.symmetric else QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            extra_options={
                "ActivationSymmetric": layout.symmetric,
                "WeightSymmetric": True,
                # Each range is the mean of the images' extremes, which one outlier cannot stretch.
                "CalibMovingAverage": True,
                "QuantizeBias": layout.whole_operators,
                "OpTypesToExcludeOutputQuantization": [] if layout.whole_operators else op_types,
            },
        )
        quantized = onnx.load(result)
    graph.label_stages(quantized.graph)
    return quantized


def _nodes_to_quantize(model: onnx.ModelProto, layout: Int8Layout) -> list[onnx.NodeProto]:
    nodes = model.graph.node
    constants = {each.name for each in model.graph.initializer}
    decoded = {name for node in nodes if graph.stage_of(node) == "decode" for name in node.input}

    def is_wanted(node: onnx.NodeProto) -> bool:
        if graph.stage_of(node) in graph.FULL_PRECISION_STAGES:
            return False
        # The last layers read the rare, large activations of objects, which calibration clips.
        if graph.stage_of(node) == "head" and decoded.intersection(node.output):
            return False
        if node.op_type in graph.WEIGHTED_OPS:
            return node.input[1] in constants
        return node.op_type in layout.other_ops and (
            node.op_type not in ("Add", "Mul") or not constants.intersection(node.input)
        )

    return [node for node in nodes if is_wanted(node)]


def _batches(samples: Iterable[Sample], manifest: ModelManifest) -> Iterator[Image]:
    """One image to a batch, so that ranges do not depend on the batch size."""
    batch = blank_batch(manifest.batch, manifest.preprocessing)
    for sample in samples:
        letterbox(sample.read(), batch[0], manifest.preprocessing)
        batch[1:] = batch[0]
        yield batch


class _Feed(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterator[Image]) -> None:
        self._inputs = ({graph.INPUT: batch} for batch in batches)

    def get_next(self) -> dict[str, Image] | None:
        return next(self._inputs, None)
