"""A TensorRT engine, bound to a session's buffers."""

import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from edgedet.errors import EdgedetError
from edgedet.graph import INPUT, OUTPUTS
from edgedet.runner import Layer
from edgedet.runtimes.cuda import Buffer, Session
from edgedet.runtimes.layers import with_stages
from edgedet.runtimes.tensorrt_log import first_error, fresh_log

PROFILED_PASSES = 20
# Narrowest first, by the words that the inspector has for each.
_PRECISIONS = {"int8": r"\bInt8", "fp16": r"\b(FP16|Half)", "fp32": r"\b(FP32|Float)\b"}


class TensorRtNetwork:
    def __init__(self, trt: Any, file: Path, session: Session, images: Buffer) -> None:
        self._trt, self._session = trt, session
        # The session owns these, and drops each before the one that made it.
        self._objects: dict[str, Any] = {}
        self._keep("runtime", trt.Runtime(fresh_log(trt)))
        self._keep("engine", self._objects["runtime"].deserialize_cuda_engine(file.read_bytes()))
        boxes, scores = (
            session.buffer(tuple(self._objects["engine"].get_tensor_shape(name)), np.float32)
            for name in OUTPUTS
        )
        self.outputs = boxes, scores
        self._tensors = dict(zip((INPUT, *OUTPUTS), (images, boxes, scores), strict=True))
        self._keep("context", self._new_context())

    def enqueue(self) -> None:
        self._execute(self._objects["context"])

    def layers(self) -> list[Layer]:
        # A context cannot shed its profiler, so this one is thrown away.
        context = self._new_context()
        context.profiler = profiler = _profiler(self._trt)
        for _ in range(PROFILED_PASSES):
            self._execute(context)
            self._session.wait()
        inspector = self._objects["engine"].create_engine_inspector()
        inspector.execution_context = context
        report = inspector.get_engine_information(self._trt.LayerInformationFormat.JSON)
        return describe_layers(report, profiler.times)

    def _keep(self, name: str, made: Any) -> None:
        self._require(made is not None, "load")
        self._objects[name] = made
        self._session.owned.callback(self._objects.pop, name)

    def _new_context(self) -> Any:
        context = self._objects["engine"].create_execution_context()
        self._require(context is not None, "load")
        # Detailed tracing, which the inspector's build setting brings, slows every launch.
        context.nvtx_verbosity = self._trt.ProfilingVerbosity.NONE
        for name, buffer in self._tensors.items():
            self._require(context.set_tensor_address(name, buffer.address), "load")
        return context

    def _execute(self, context: Any) -> None:
        self._require(context.execute_async_v3(int(self._session.stream)), "run")

    def _require(self, succeeded: bool, verb: str) -> None:
        if not succeeded:
            raise EdgedetError(
                f"TensorRT cannot {verb} this engine on {self._session.gpu.name} "
                f"({first_error(self._trt)}). Build it again here with `edgedet build-engine`."
            )


def describe_layers(report: str, times: dict[str, list[float]]) -> list[Layer]:
    """Join the profiler's times to the inspector's JSON."""
    # Control characters part the nodes' names, and a layer with no details is only a name.
    layers = json.loads(report, strict=False)["Layers"]
    details = {each["Name"]: each for each in layers if isinstance(each, dict)}
    timed = [
        Layer(
            name=name,
            nodes=re.findall(r"\[ONNX Layer: (.*?)\]", details.get(name, {}).get("Metadata", "")),
            precision=_precision(details.get(name, {})),
            ms=median(samples),
        )
        for name, samples in times.items()
    ]
    return with_stages(timed)


def _precision(layer: dict[str, Any]) -> str | None:
    """The narrowest that it reads: a quantized layer may also take a float residual."""
    # TensorRT 11 split the one field in two.
    types = " ".join(
        each.get("Datatype") or each.get("Format/Datatype", "") for each in layer.get("Inputs", ())
    )
    return next((name for name, words in _PRECISIONS.items() if re.search(words, types)), None)


def _profiler(trt: Any) -> Any:
    class Profiler(trt.IProfiler):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProfiler.__init__(self)
            self.times: dict[str, list[float]] = defaultdict(list)

        def report_layer_time(self, layer_name: str, ms: float) -> None:
            self.times[layer_name].append(ms)

    return Profiler()
