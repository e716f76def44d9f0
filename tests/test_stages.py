import json

import onnx
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import edgedet
from edgedet import graph
from edgedet.deploy.engine import Engine
from edgedet.models.detector import Detector
from edgedet.models.stages import metered, parameters_by_stage
from edgedet.recipe import Recipe
from edgedet.runner import Layer
from edgedet.runtimes.layers import with_stages
from edgedet.runtimes.onnxruntime_trace import read_layers
from tests.support import TINY, count_parameters


def stages_of(*layers, readers=None):
    timed = [Layer(name=str(at), nodes=nodes.split(), ms=1) for at, nodes in enumerate(layers)]
    return [each.stage for each in with_stages(timed, readers)]


def test_a_fusion_belongs_to_its_convolution():
    assert stages_of(
        "input/Transpose_1 Multiply_20 input/BatchNormalization_2",
        "input/Mul_2 backbone/Conv_3/WithoutBiases",
        "neck/Conv_7_token_3 head/QuantizeLinear_8 head/Relu_9",
        "head/Conv_10 decode/Sigmoid_11 scores",
        "boxes",
    ) == ["input", "backbone", "neck", "head", "decode"]


def test_an_added_layer_belongs_to_the_one_that_needs_it():
    layers = ("backbone/Conv_1", "", "backbone/Conv_2", "neck/Conv_3", "Reorder")
    assert stages_of(*layers) == ["backbone", "backbone", "backbone", "neck", "decode"]
    assert stages_of(*layers, readers={"1": "3"})[1] == "neck"
    assert stages_of("", "opaque", "neck/Conv_3") == [None] * 3


def test_a_trace_finds_a_renamed_convolution_and_discounts_its_own_cost(tmp_path):
    nodes = [
        onnx.helper.make_node("Conv", ["x", "w"], ["logits"], "head/Conv_0"),
        onnx.helper.make_node("Sigmoid", ["logits"], ["odds"], "decode/Sigmoid_1"),
    ]
    events = [
        {"name": f"{name}_kernel_time", "dur": work + 250, "args": {"op_name": operator}}
        for cold in (7000, 0)
        for name, operator, work in [("odds_nchwc", "Conv", cold + 2000), ("view", "Reshape", 0)]
    ]
    (tmp_path / "trace").write_text(json.dumps(events))
    layers = read_layers(tmp_path / "trace", onnx.helper.make_graph(nodes, "g", [], []))
    assert [(each.stage, each.ms) for each in layers] == [("head", 2), ("decode", 0)]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_every_convolution_is_found_in_its_own_stage(engines, onnx_file, runtime, precision):
    layers = Engine.read(engines(runtime, precision).engine).load(1).layers()
    nodes = graph.read_model(onnx_file)[0].graph.node
    for stage in graph.STAGES[1:]:  # All of `input` may be folded into the first layer.
        own = [each for each in layers if each.stage == stage]
        convolutions = sum(node.name.startswith(f"{stage}/Conv") for node in nodes)
        assert sum(any("/Conv_" in name for name in each.nodes) for each in own) == convolutions
        assert sum(each.ms for each in own) > 0


def test_a_graphs_sizes_are_pytorchs(engine, trained):
    ours = edgedet.profile(engine, threads=1)
    theirs = edgedet.profile(edgedet.build_engine(trained.checkpoint).engine, threads=1)
    assert list(ours.stages) == list(theirs.stages) == list(graph.STAGES)
    for stage, cost in ours.stages.items():
        assert cost.multiply_adds == theirs.stages[stage].multiply_adds
        # Export folds each BatchNorm's two vectors into one bias.
        assert cost.parameters == pytest.approx(theirs.stages[stage].parameters, rel=0.02)
    for each in (ours, theirs):
        costs = each.stages.values()
        assert sum(cost.multiply_adds for cost in costs) == each.manifest.multiply_adds
        assert sum(cost.ms for cost in costs) == pytest.approx(sum(x.ms for x in each.layers))


def test_a_second_stage_is_split_between_head_and_decode_and_nothing_counts_twice():
    detector = Detector(Recipe.of(head="rcnn", rois=8, **TINY), 2).eval().requires_grad_(False)
    counter = FlopCounterMode(display=False)
    with counter, metered(detector, counter.get_total_flops) as flops:
        detector(torch.zeros(1, 128, 160, 3, dtype=torch.uint8))
    by_module = {name: sum(each.values()) for name, each in counter.get_flop_counts().items()}
    assert sum(flops.values()) == by_module["Global"]
    assert flops["head"] > by_module["Detector.head"]
    assert sum(parameters_by_stage(detector).values()) == count_parameters(detector)
    assert not any(each._forward_hooks for each in detector.modules())
