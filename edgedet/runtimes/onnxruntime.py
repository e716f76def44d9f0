"""ONNX Runtime, on the CPU."""

from pathlib import Path

import onnx
import onnxruntime

from edgedet.graph import INPUT, OUTPUTS
from edgedet.host import this_host
from edgedet.manifest import EngineManifest, ModelManifest
from edgedet.postprocess import Floats
from edgedet.preprocess import blank_batch
from edgedet.runtimes import Int8Layout

FILE = "model.onnx"
ERRORS_ONLY = 3


class OnnxRuntime:
    version: str = onnxruntime.__version__
    precisions = ("fp32", "int8")
    int8_layout = Int8Layout(
        other_ops=("Add", "Mul", "Sigmoid", "Relu", "Clip", "MaxPool", "Resize", "Concat"),
        symmetric=False,
        whole_operators=True,
    )

    def require_build(self, precision: str) -> None:
        """Any CPU will do."""

    def require_run(self) -> None:
        """Any CPU will do."""

    def build(self, model: onnx.ModelProto, precision: str, folder: Path) -> str:
        (folder / FILE).write_bytes(model.SerializeToString())
        return this_host().cpu

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> "Session":
        return Session((folder / FILE).read_bytes(), manifest.model, threads)


class Session:
    def __init__(self, model: bytes, manifest: ModelManifest, threads: int | None = None) -> None:
        self.threads = threads or this_host().cores
        self._session = cpu_session(model, self.threads)
        self.images = blank_batch(manifest.batch, manifest.preprocessing)

    def run(self) -> tuple[Floats, Floats]:
        boxes, scores = self._session.run(OUTPUTS, {INPUT: self.images})
        return boxes, scores


def cpu_session(model: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or this_host().cores
    options.log_severity_level = ERRORS_ONLY
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
