"""What FP16 and INT8 do to a graph."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from torch.utils.flop_counter import FlopCounterMode

from edgedet import graph
from edgedet.datasets import shapes
from edgedet.deploy.channels import Convolution, measure_convolutions, store_convolutions
from edgedet.deploy.conditioning import equalise, round_weights
from edgedet.deploy.fp16 import to_fp16
from edgedet.deploy.inputs import Inputs
from edgedet.deploy.int8 import Int8
from edgedet.deploy.layers import nodes_of, split_into_layers
from edgedet.models.agreement import largest_errors
from edgedet.models.checkpoint import load_weights, read_manifest
from edgedet.progress import silent
from edgedet.runtimes.onnxruntime import Session
from edgedet.runtimes.openvino import OpenVino, core
from edgedet.runtimes.tensorrt import TensorRt


def errors(before, after, manifest):
    sessions = (Session(each.SerializeToString(), manifest) for each in (before, after))
    return largest_errors(*sessions, manifest)


def test_multiply_adds_equal_pytorchs_count(trained, onnx_file):
    detector = load_weights(trained.checkpoint, read_manifest(trained.checkpoint), (160, 128))
    with FlopCounterMode(display=False) as counter:
        detector(torch.zeros(1, 128, 160, 3, dtype=torch.uint8))
    assert graph.count_multiply_adds(onnx.load(onnx_file)) == (counter.get_total_flops() // 2, 0)


def test_fp16_covers_the_network_but_not_decoding(onnx_file):
    model, manifest = graph.read_model(onnx_file)
    half = to_fp16(model, nodes_of(split_into_layers(model)))
    onnx.checker.check_model(half, full_check=True)

    types, seen = graph.tensor_types(half), set()
    for node in half.graph.node:
        if node.op_type != "Cast":
            seen.add((graph.stage_of(node), types[node.output[0]].elem_type))
    assert seen == {
        *((stage, TensorProto.FLOAT) for stage in ("input", "decode")),
        *((stage, TensorProto.FLOAT16) for stage in ("backbone", "neck", "head")),
    }
    boxes, scores = errors(model, half, manifest)
    assert boxes < 1 and 0 < scores < 0.02


def test_tensorrt_gets_the_int8_form_that_it_requires(onnx_file):
    """TensorRT builds several wrong forms without complaint, so a build cannot show this."""
    model, manifest = graph.read_model(onnx_file)
    inputs = Inputs.of(shapes.generate("train", 16), manifest, 16, silent)
    reduction = Int8(model, inputs, TensorRt.int8_layout, silent)
    quantized = reduction.graph(nodes_of(reduction.layers))
    onnx.checker.check_model(quantized, full_check=True)

    constants = {each.name: numpy_helper.to_array(each) for each in quantized.graph.initializer}
    writer = {node.output[0]: node for node in quantized.graph.node}
    for node in quantized.graph.node:
        assert graph.stage_of(node) is not None
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = (constants[name] for name in node.input[1:])
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
            assert graph.stage_of(node) != "decode"
        if node.op_type == "DequantizeLinear" and node.input[0] in constants:
            assert onnx.helper.get_node_attr_value(node, "axis") == 0
        if node.op_type == "Conv":
            assert constants[node.input[2]].dtype == np.float32
        if node.op_type == "Relu":
            assert writer[node.input[0]].op_type != "DequantizeLinear"
    sums = [node for node in quantized.graph.node if node.op_type == "Add"]
    sources = [
        sorted(writer[name].op_type for name in node.input)
        for node in sums
        if graph.stage_of(node) != "decode"
    ]
    assert sources and all(each == ["Conv", "DequantizeLinear"] for each in sources)
    resized = [node.input[0] for node in quantized.graph.node if node.op_type == "Resize"]
    assert {writer[name].op_type for name in resized} == {"DequantizeLinear"}
    assert 0 < errors(model, quantized, manifest)[1] < 0.25


def test_openvino_splits_in_int8_where_convolutions_read_the_parts(onnx_file):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        halves (uint8[1, 128, 160, 3] images) => (float[1, 8, 128, 160] joined) {
            floats = Cast<to = 1>(images)
            planes = Transpose<perm = [0, 3, 1, 2]>(floats)
            a = Conv(planes, w0)
            b = Relu(a)
            left, right = Split<axis = 1, num_outputs = 2>(b)
            c = Conv(left, w1)
            d = Conv(right, w1)
            joined = Add(c, d)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in (("w0", (16, 3, 1, 1)), ("w1", (8, 8, 1, 1))):
        model.graph.initializer.append(numpy_helper.from_array(rng.random(shape, "f4"), name))
    for index, node in enumerate(model.graph.node):
        node.name = f"{'input' if index < 2 else 'backbone'}/{index}"
    inputs = Inputs.of(shapes.generate("train", 4), graph.read_model(onnx_file)[1], 4, silent)
    reduction = Int8(model, inputs, OpenVino().int8_layout, silent)
    quantized = reduction.graph(nodes_of(reduction.layers))
    onnx.checker.check_model(quantized, full_check=True)
    total, in_int8 = graph.count_multiply_adds(quantized)
    assert in_int8 == total

    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = core().compile_model(
        core().read_model(quantized.SerializeToString()), "CPU", settings
    )
    layers = [each.rt_info for each in compiled.get_runtime_model().get_ops()]
    (split,) = (each for each in layers if "Split" in each["layerType"].astype(str))
    assert split["runtimePrecision"].astype(str) == "u8"
    feed = {"images": inputs.canvases[0][None]}
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    assert np.abs(compiled(feed)[0] - expected).mean() < 0.02 * expected.mean()


def test_equalising_narrows_the_spread_and_keeps_the_function():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        chain (float[1, 4, 6, 6] images) => (float[1, 4, 6, 6] sum) {
            a = Conv(images, w0)
            b = Relu(a)
            c = Conv<group = 4>(b, w1)
            d = Conv<group = 2>(c, w2)
            e = Conv(d, w3)
            f = Conv(e, w0)
            g = Add(e, f)
            h = Conv(g, w3)
            i = Tanh(h)
            j = Conv(h, w3)
            sum = Add(i, j)
        }""")
    rng = np.random.default_rng(0)
    for index, inputs in enumerate([4, 1, 2, 4]):
        weights = rng.normal(size=(4, inputs, 1, 1)) * np.array([1, 3, 9, 1])[:, None, None, None]
        model.graph.initializer.append(numpy_helper.from_array(np.float32(weights), f"w{index}"))
    graph.label_stages(model.graph)
    feed = {"images": rng.normal(size=(1, 4, 6, 6)).astype(np.float32)}
    (expected,) = ReferenceEvaluator(model).run(None, feed)

    def spread():
        """After the ReLU, and after the residual sum."""
        convolutions = measure_convolutions(model, feed.values())
        peaks = np.array([convolutions[index].input_peaks for index in (1, 5)])
        return peaks.max(axis=1) / peaks.min(axis=1)

    before, convolutions = spread(), measure_convolutions(model, feed.values())
    equalise(model.graph, convolutions)
    store_convolutions(model, convolutions)

    assert (spread() < before / 1.5).all()
    (result,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_rounding_weights_keeps_the_mean_output(groups):
    rng = np.random.default_rng(0)
    means = np.float32([5, -1, 0.5, 9])
    weights = rng.normal(size=(8, 4 // groups, 3, 3)).astype(np.float32)
    layer = Convolution(onnx.NodeProto(), weights, np.zeros(8, np.float32), abs(means), means)

    def on_mean_input():
        flat = torch.tensor(means).view(1, 4, 1, 1).expand(1, 4, 3, 3)
        return torch.conv2d(
            flat, torch.tensor(layer.weights), torch.tensor(layer.bias), groups=groups
        )

    expected = on_mean_input()
    round_weights(layer, largest_level=3)
    assert len(np.unique(layer.weights[0])) <= 7
    torch.testing.assert_close(on_mean_input(), expected, atol=1e-4, rtol=0)
