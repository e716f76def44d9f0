"""Layers' times, from the trace that ONNX Runtime's profiler writes."""

import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import median

import onnx

from edgedet.runner import Layer
from edgedet.runtimes.layers import with_stages

# A node that was moved to a blocked layout is renamed after the tensor that it writes.
_BLOCKED = re.compile(r"(.*?)(_bn|_mul)?_nchwc(_token_\d+)?")
# These move no data, so the time that the trace gives them is what tracing a node costs.
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def read_layers(trace: Path, graph: onnx.GraphProto) -> list[Layer]:
    """The first pass is cold, and left out."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    try:
        events = json.loads(trace.read_bytes())
    except ValueError as error:  # ONNX Runtime ignores a failed write.
        raise OSError(f"Could not write all of {trace}") from error
    for event in events:
        name = event["name"].removesuffix("_kernel_time")
        if name != event["name"]:
            times[name, event["args"]["op_name"]].append(event["dur"] / 1e3)
    makers = {name: node for node in graph.node for name in node.output}
    medians = {layer: median(samples[1:]) for layer, samples in times.items()}
    tracing = min((ms for (_, operator), ms in medians.items() if operator in _VIEWS), default=0)
    layers = [
        Layer(name=name, nodes=_nodes(name, operator, makers), ms=max(0, ms - tracing))
        for (name, operator), ms in medians.items()
    ]
    return with_stages(layers)


def _nodes(name: str, operator: str, makers: dict[str, onnx.NodeProto]) -> list[str]:
    blocked = _BLOCKED.fullmatch(name)
    if blocked is None or (last := makers.get(blocked[1])) is None:
        return [name]
    # The tensor may be that of an activation which was fused into the convolution before it.
    first = makers.get(last.input[0])
    if first and operator == first.op_type != last.op_type and not blocked[2]:
        return [first.name, last.name]
    return [last.name]
