"""edgedet's ONNX files: their contract, their stages and their arithmetic."""

import math
from collections import Counter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from edgedet.errors import InputError
from edgedet.manifest import METADATA_KEY, ModelManifest, StageSize
from edgedet.storage import checksum

OPSET = 19
IR_VERSION = 9
INPUT = "images"
OUTPUTS = ("boxes", "scores")
STAGES = ("input", "backbone", "neck", "head", "decode")
# Pixel coordinates and scores need more digits than FP16 or INT8 have.
FULL_PRECISION_STAGES = ("input", "decode")
WEIGHTED_OPS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Protobuf takes fields in any order. This one opens our files, and `onnx.save` would move it to the
# end, so a file that is saved again has no checksum to fail.
_CHECKSUM_ENTRY = onnx.ModelProto(
    metadata_props=[onnx.StringStringEntryProto(key=checksum.KEY, value=checksum.BLANK)]
).SerializeToString()
_CHECKSUM_AT = len(_CHECKSUM_ENTRY) - len(checksum.BLANK)


def read_model(path: Path) -> tuple[onnx.ModelProto, ModelManifest]:
    if not path.is_file():
        raise InputError(f"There is no ONNX file at {path}. {ModelManifest.remedy}")
    content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise InputError(f"{path} is cut off or not ONNX. {ModelManifest.remedy}") from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    manifest = ModelManifest.parse(metadata.get(METADATA_KEY, "{}"), path)
    if content.startswith(_CHECKSUM_ENTRY[:_CHECKSUM_AT]):
        checksum.verify(content, _CHECKSUM_AT, path, ModelManifest.remedy)
        del model.metadata_props[0]
    return model, manifest


def file_content(model: onnx.ModelProto) -> bytes:
    return checksum.stamp(_CHECKSUM_ENTRY + model.SerializeToString(), _CHECKSUM_AT)


def read_float_model(path: Path) -> tuple[onnx.ModelProto, ModelManifest]:
    """An engine's own ONNX file still has its manifest, but may no longer be FP32."""
    model, manifest = read_model(path)
    if any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        raise InputError(
            f"{path} is already quantized. Give the file from `edgedet export` or `import`."
        )
    return model, manifest


def stage_of(node: onnx.NodeProto) -> str | None:
    """Nodes are named `stage/...`, since runtimes report fused layers by node name."""
    stage = node.name.partition("/")[0]
    return stage if stage in STAGES else None


def label_stages(graph: onnx.GraphProto) -> None:
    """Name every node. One that a rewrite added joins the stage of a node that it feeds."""
    reader_stage = dict.fromkeys(OUTPUTS, STAGES[-1])
    for index, node in reversed(list(enumerate(graph.node))):
        stage = stage_of(node) or min(
            (reader_stage.get(name, STAGES[-1]) for name in node.output), key=STAGES.index
        )
        node.name = f"{stage}/{node.op_type}_{index}"
        reader_stage.update(dict.fromkeys(node.input, stage))


def seal(model: onnx.ModelProto, manifest: ModelManifest) -> None:
    """Leave the manifest as the only note. Exporters' own hold stack traces, and so paths."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in (model, graph, *graph.node, *values):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.metadata_props.add(key=METADATA_KEY, value=manifest.model_dump_json())


def drop_unused_constants(graph: onnx.GraphProto) -> None:
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def tensor_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    constants = [
        onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in graph.initializer
    ]
    values = [*graph.input, *graph.value_info, *graph.output, *constants]
    return {value.name: value.type.tensor_type for value in values}


def multiply_adds_by_node(model: onnx.ModelProto) -> dict[str, int]:
    """Those of a whole batch."""
    types, counts = tensor_types(model), {}
    for node in model.graph.node:
        if node.op_type in WEIGHTED_OPS:
            data, weights, result = (
                [dim.dim_value for dim in types[name].shape.dim]
                for name in (*node.input[:2], node.output[0])
            )
            counts[node.name] = {
                "Conv": math.prod(result) * math.prod(weights[1:]),
                "ConvTranspose": math.prod(data) * math.prod(weights[1:]),
                "Gemm": math.prod(data) * result[-1],
                "MatMul": math.prod(result) * data[-1],
            }[node.op_type]
    return counts


def parameters_by_stage(model: onnx.ModelProto) -> Counter[str | None]:
    """Weights and biases, but not the grids and position codes that folding also leaves."""
    unclaimed = {each.name: math.prod(each.dims) for each in model.graph.initializer}
    products = {node.output[0] for node in model.graph.node if node.op_type == "MatMul"}
    counts: Counter[str | None] = Counter()
    for node in model.graph.node:
        is_bias = node.op_type == "Add" and products.intersection(node.input)
        is_learned = node.op_type in WEIGHTED_OPS or node.op_type.endswith("Normalization")
        if (is_learned or is_bias) and stage_of(node) not in FULL_PRECISION_STAGES:
            counts[stage_of(node)] += sum(unclaimed.pop(name, 0) for name in node.input)
    return counts


def stage_sizes(model: onnx.ModelProto, batch: int) -> dict[str, StageSize]:
    """Of the stages that it has."""
    parameters, by_node = parameters_by_stage(model), multiply_adds_by_node(model)
    multiply_adds: Counter[str | None] = Counter()
    for node in model.graph.node:
        multiply_adds[stage_of(node)] += by_node.get(node.name, 0)
    return {
        stage: StageSize(parameters=parameters[stage], multiply_adds=multiply_adds[stage] // batch)
        for stage in STAGES
        if stage in multiply_adds
    }


def count_multiply_adds(model: onnx.ModelProto) -> tuple[int, int]:
    """Those of a whole batch, and how many of them have both operands quantized."""
    counts, nodes = multiply_adds_by_node(model), model.graph.node
    quantized: set[str] = set()
    for node in nodes:
        keeps_grid = node.op_type == "Split" and node.input[0] in quantized
        if node.op_type == "DequantizeLinear" or keeps_grid:
            quantized.update(node.output)
    in_int8 = (counts.get(node.name, 0) for node in nodes if quantized.issuperset(node.input[:2]))
    return sum(counts.values()), sum(in_int8)
