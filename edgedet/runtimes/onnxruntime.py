"""ONNX Runtime, on the CPU."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime

from edgedet.graph import INPUT, IR_VERSION, OPSET, OUTPUTS
from edgedet.host import this_host
from edgedet.manifest import EngineManifest, ModelManifest
from edgedet.postprocess import Floats
from edgedet.preprocess import blank_batch
from edgedet.runner import Layer, Runner, profiled_passes
from edgedet.runtimes import GraphRuntime, Int8Layout, Order
from edgedet.runtimes.onnxruntime_trace import read_layers

FILE = "model.onnx"
ERRORS_ONLY = 3


class OnnxRuntime(GraphRuntime):
    version: str = onnxruntime.__version__
    precisions = ("fp32", "int8")

    @property
    def int8_layout(self) -> Int8Layout:
        other_ops = ("Add", "Mul", "Sigmoid", "Relu", "Clip", "MaxPool", "Resize", "Concat")
        return Int8Layout(
            other_ops, symmetric=False, whole_operators=True, weight_bits=safe_weight_bits()
        )

    def build(self, model: onnx.ModelProto, order: Order) -> None:
        (order.folder / FILE).write_bytes(model.SerializeToString())

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> "EngineSession":
        return EngineSession(folder / FILE, manifest.model, threads)


class Session(Runner):
    def __init__(
        self,
        model: bytes,
        manifest: ModelManifest,
        threads: int | None = None,
        uses_integer_kernels: bool = True,
    ) -> None:
        self.threads = threads or this_host().cores
        self._session = cpu_session(model, self.threads, uses_integer_kernels)
        self.images = blank_batch(manifest.batch, manifest.preprocessing)

    def run(self) -> tuple[Floats, Floats]:
        boxes, scores = self._session.run(OUTPUTS, {INPUT: self.images})
        return boxes, scores


class EngineSession(Session):
    def __init__(self, file: Path, manifest: ModelManifest, threads: int) -> None:
        super().__init__(file.read_bytes(), manifest, threads)
        self._file = file

    def layers(self) -> list[Layer]:
        model = self._file.read_bytes()
        with TemporaryDirectory() as folder:
            traced = cpu_session(model, self.threads, trace=Path(folder, "trace"))
            run = partial(traced.run, OUTPUTS, {INPUT: self.images})
            run()
            for _ in profiled_passes():
                run()
            return read_layers(Path(traced.end_profiling()), onnx.load_from_string(model).graph)


def cpu_session(
    model: bytes,
    threads: int | None = None,
    uses_integer_kernels: bool = True,
    trace: Path | None = None,
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or this_host().cores
    options.log_severity_level = ERRORS_ONLY
    if not uses_integer_kernels:  # They may saturate where another runtime's do not.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    if trace is not None:
        options.enable_profiling, options.profile_file_prefix = True, str(trace)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


@cache
def safe_weight_bits() -> int:
    """How many bits INT8 weights may use on this CPU, found by trying the largest values.

    x86 CPUs without VNNI add pairs of products in 16 bits. 8-bit weights saturate that sum, in
    OpenVINO as here, and a detector loses a tenth of its mAP or more.
    """
    depth = 64
    model = onnx.parser.parse_model(f"""
        <ir_version: {IR_VERSION}, opset_import: ["": {OPSET}]>
        dot (uint8[{depth}, {depth}] a, int8[{depth}, {depth}] b) => (int32[{depth}, {depth}] c) {{
            c = MatMulInteger(a, b)
        }}""")
    feed = {"a": np.full((depth, depth), 255, np.uint8), "b": np.full((depth, depth), 127, np.int8)}
    (sums,) = cpu_session(model.SerializeToString(), threads=1).run(None, feed)
    return 8 if (sums == depth * 255 * 127).all() else 7
