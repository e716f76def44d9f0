"""Static INT8: which tensors get Q/DQ pairs. ONNX Runtime calibrates and inserts them."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import onnx
from onnxruntime.quantization import (
    CalibrationDataReader,
    MinMaxCalibrater,
    QDQQuantizer,
    QuantType,
)

from edgedet import graph
from edgedet.deploy.channels import measure_convolutions, store_convolutions
from edgedet.deploy.conditioning import equalise, round_weights
from edgedet.deploy.inputs import Inputs
from edgedet.deploy.layers import Reduction, split_into_layers
from edgedet.images import Image
from edgedet.progress import Progress
from edgedet.quiet import quietly
from edgedet.runtimes import Int8Layout
from edgedet.runtimes.onnxruntime import cpu_session

CONDITIONING_IMAGES = 48
# By weight bits, as ONNX Runtime's symmetric ranges have them.
_LARGEST_LEVEL = {8: 127, 7: 64}


class Int8(Reduction):
    """It calibrates once, and then quantizes any choice of nodes."""

    def __init__(
        self, source: onnx.ModelProto, inputs: Inputs, layout: Int8Layout, progress: Progress
    ) -> None:
        self._layout, model = layout, deepcopy(source)
        batches = inputs.first(CONDITIONING_IMAGES).repeated("Measuring channels", progress)
        self._convolutions = measure_convolutions(model, batches)
        equalise(model.graph, self._convolutions)
        store_convolutions(model, self._convolutions)
        self._model = onnx.shape_inference.infer_shapes(model)

        nodes = _nodes_to_quantize(self._model, layout)
        names = {node.name for node in nodes}
        self.layers = [
            replace(layer, nodes=layer.nodes & names)
            for layer in split_into_layers(self._model)
            if layer.name in names
        ]
        self._ranges = _calibrate(
            self._model, {node.op_type for node in nodes}, inputs.repeated("Calibrating", progress)
        )

    def graph(self, nodes: Collection[str]) -> onnx.ModelProto:
        model, layout = deepcopy(self._model), self._layout
        by_name = {node.name: node for node in model.graph.node}
        rounded = [
            replace(each, node=by_name[name], weights=each.weights.copy(), bias=each.bias.copy())
            for each in self._convolutions
            if (name := each.node.name) in nodes
        ]
        for each in rounded:
            round_weights(each, largest_level=_LARGEST_LEVEL[layout.weight_bits])
        store_convolutions(model, rounded)

        chosen = [node for node in model.graph.node if node.name in nodes]
        whole = [
            each for each in chosen if layout.whole_operators or each.op_type in graph.WEIGHTED_OPS
        ]
        op_types = sorted({node.op_type for node in whole})
        others = [] if layout.whole_operators else list(_other_inputs(model, chosen, layout))
        with quietly():
            quantizer = QDQQuantizer(
                model,
                per_channel=True,
                reduce_range=layout.weight_bits < 8,
                weight_qType=QuantType.QInt8,
                activation_qType=QuantType.QInt8 if layout.symmetric else QuantType.QUInt8,
                # It narrows the ranges before activations in place.
                tensors_range=deepcopy(self._ranges),
                nodes_to_quantize=[node.name for node in whole],
                nodes_to_exclude=[],
                op_types_to_quantize=op_types,
                extra_options={
                    "ActivationSymmetric": layout.symmetric,
                    "WeightSymmetric": True,
                    "QuantizeBias": layout.whole_operators,
                    "OpTypesToExcludeOutputQuantization": []
                    if layout.whole_operators
                    else op_types,
                },
            )
            for name in others:
                quantizer.quantize_activation_tensor(name)
            quantized: onnx.ModelProto = quantizer.quantize_model()
            quantizer.model.topological_sort()
        _drop_pairs_after(quantized.graph, [each for each in chosen if each.op_type == "Split"])
        graph.label_stages(quantized.graph)
        return quantized


def _nodes_to_quantize(model: onnx.ModelProto, layout: Int8Layout) -> list[onnx.NodeProto]:
    nodes, types = model.graph.node, graph.tensor_types(model)
    constants = {each.name for each in model.graph.initializer}
    decoded = {name for node in nodes if graph.stage_of(node) == "decode" for name in node.input}
    convolved = {node.input[0] for node in nodes if node.op_type == "Conv"}

    def is_wanted(node: onnx.NodeProto) -> bool:
        if graph.stage_of(node) in graph.FULL_PRECISION_STAGES:
            return False
        # The last layers read the rare, large activations of objects, which calibration clips.
        if graph.stage_of(node) == "head" and decoded.intersection(node.output):
            return False
        if node.op_type in graph.WEIGHTED_OPS:
            return node.input[1] in constants
        if node.op_type not in layout.other_ops:
            return False
        if node.op_type == "Split":  # Attention's parts stay in float.
            return not convolved.isdisjoint(node.output)
        is_float = types[node.output[0]].elem_type == onnx.TensorProto.FLOAT
        return is_float and (node.op_type not in ("Add", "Mul") or constants.isdisjoint(node.input))

    return [node for node in nodes if is_wanted(node)]


def _other_inputs(
    model: onnx.ModelProto, chosen: list[onnx.NodeProto], layout: Int8Layout
) -> Iterator[str]:
    readers = Counter(name for node in model.graph.node for name in node.input)
    convolved = {node.output[0] for node in chosen if node.op_type == "Conv"}
    for node in chosen:
        if node.op_type == "Add":
            fusable = [name for name in node.input if name in convolved and readers[name] == 1]
            fused = fusable[:1] if layout.fuses_sums else []
            yield from (name for name in node.input if name not in fused)
        elif node.op_type not in graph.WEIGHTED_OPS:
            yield node.input[0]


def _drop_pairs_after(model: onnx.GraphProto, splits: list[onnx.NodeProto]) -> None:
    """A quantized tensor's parts are on its grid. With pairs of their own, they split in float."""
    parts = {name: name for node in splits for name in node.output}
    kept = []
    for node in model.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and node.input[0] in parts:
            parts[node.output[0]] = parts[node.input[0]]
        else:
            node.input[:] = [parts.get(name, name) for name in node.input]
            kept.append(node)
    del model.node[:]
    model.node.extend(kept)
    graph.drop_unused_constants(model)


def _calibrate(model: onnx.ModelProto, op_types: set[str], batches: Iterable[Image]) -> object:
    with tempfile.TemporaryDirectory() as folder, quietly():
        onnx.save(model, Path(folder, "float.onnx"))
        probed = Path(folder, "probed.onnx")
        calibrator = MinMaxCalibrater(
            Path(folder, "float.onnx"),
            sorted(op_types),
            augmented_model_path=str(probed),
            # Each range is the mean of the images' extremes, which one outlier cannot stretch.
            moving_average=True,
        )
        calibrator.augment_graph()
        # Its own session would start a thread for each of the machine's cores, whatever the quota.
        calibrator.infer_session = cpu_session(probed.read_bytes())
        calibrator.collect_data(_Feed(batches))
        return calibrator.compute_data()


class _Feed(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[Image]) -> None:
        self._inputs = ({graph.INPUT: batch} for batch in batches)

    def get_next(self) -> dict[str, Image] | None:
        return next(self._inputs, None)
