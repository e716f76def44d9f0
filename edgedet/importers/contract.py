"""From a foreign network and its decoding to a graph with edgedet's inputs and outputs."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgedet import graph
from edgedet.errors import InputError, gist
from edgedet.importers.builder import Builder, floats, integers
from edgedet.importers.family import Decoded, Pixels
from edgedet.importers.network import Network
from edgedet.importers.operators import require_fixed_work
from edgedet.importers.opset import declare
from edgedet.importers.stages import name_stages
from edgedet.importers.wiring import upstream


def assemble(
    network: Network, pixels: Pixels, tail: Builder, decoded: Decoded, path: Path
) -> onnx.ModelProto:
    foreign, front = network.model.graph, Builder("input")
    normalised = _normalise(front, pixels)
    whole = onnx.GraphProto(
        name="imported",
        node=[*front.nodes, *foreign.node, *tail.nodes],
        initializer=[*front.constants, *foreign.initializer, *tail.constants],
    )
    needed = upstream(whole, [decoded.boxes, decoded.scores])
    if not any(foreign.input[0].name in node.input for node in needed):
        raise InputError(f"{path} gives the same boxes for every image. Export it again.")
    unneeded = {node.output[0] for node in whole.node[len(front.nodes) :]}
    unneeded -= {node.output[0] for node in needed}
    for index in reversed(range(len(whole.node))):
        if whole.node[index].output[0] in unneeded:
            del whole.node[index]
    graph.drop_unused_constants(whole)
    require_fixed_work(whole, path)

    ours = {normalised: "normalised", foreign.input[0].name: "normalised"}
    _rename(whole, ours | dict(zip((decoded.boxes, decoded.scores), graph.OUTPUTS, strict=True)))
    whole.node[0].input[0] = graph.INPUT
    shape = (network.batch, network.size[1], network.size[0], 3)
    whole.input.append(helper.make_tensor_value_info(graph.INPUT, TensorProto.UINT8, shape))
    for name in graph.OUTPUTS:
        whole.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    name_stages(whole, len(front.nodes))
    model = onnx.ModelProto(graph=whole, producer_name="edgedet")
    declare(model)
    return _with_shapes(model, path)


def _normalise(add: Builder, pixels: Pixels) -> str:
    # TensorRT takes uint8 only straight into a Cast.
    image = add("Transpose", add("Cast", graph.INPUT, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    if any(pixels.mean):
        image = add("Sub", image, floats(pixels.mean).reshape(1, -1, 1, 1))
    if np.any(floats(pixels.deviation) != 1):
        image = add("Div", image, floats(pixels.deviation).reshape(1, -1, 1, 1))
    return add("Gather", image, integers(2, 1, 0), axis=1) if pixels.is_bgr else image


def _rename(whole: onnx.GraphProto, wanted: dict[str, str]) -> None:
    """Other tensors keep their names, which tell a reader the layer, unless ours need them."""
    taken = (graph.INPUT, *wanted.values())
    names = {name: f"foreign_{name}" for name in taken} | wanted
    for node in whole.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
    for constant in whole.initializer:
        constant.name = names.get(constant.name, constant.name)


def _with_shapes(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    try:
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        onnx.checker.check_model(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} is not valid ONNX ({gist(error)}). Export it again.") from error
    fixed = {
        value.name
        for value in (*model.graph.value_info, *model.graph.output)
        if value.type.tensor_type.HasField("shape")
        and all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim)
    }
    for node in model.graph.node:
        if node.output[0] not in fixed:
            raise InputError(
                f"{path} has a {node.op_type} whose shape cannot be fixed ({node.output[0]}). "
                "Export it again with fixed shapes, and without its post-processing."
            )
    return model
