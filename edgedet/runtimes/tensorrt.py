"""TensorRT 10.3 to 11 and TensorRT-RTX, through one strongly typed builder.

Precision lives in the ONNX graph, as FP16 tensors or Q/DQ pairs: TensorRT 11 has no precision
flags and no calibrators.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import onnx

from edgedet.errors import EdgedetError, InputError, needs_extra
from edgedet.manifest import EngineManifest
from edgedet.runtimes import Int8Layout

FILE = "model.engine"


class TensorRt:
    precisions = ("fp32", "fp16", "int8")
    int8_layout = Int8Layout(other_ops=(), symmetric=True, whole_operators=False)

    def __init__(self, module: str, find_device: Callable[[], str]) -> None:
        self._trt: Any = import_module(module)
        self._find_device = find_device
        self.version: str = self._trt.__version__

    def require_build(self, precision: str) -> None:
        self._find_device()

    def require_run(self) -> NoReturn:
        raise InputError(
            "edgedet builds TensorRT engines but does not run them. Time one with NVIDIA's own "
            "tools, or use the openvino or onnxruntime runtime."
        )

    def build(self, model: onnx.ModelProto, precision: str, folder: Path) -> str:
        trt = self._trt
        device = self._find_device()
        log = _error_log(trt)
        log.errors.clear()
        builder = trt.Builder(log)
        # The flag's value differs between versions.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, log)
        serialized = model.SerializeToString()
        if not parser.parse(serialized):
            raise _rejected(parser.get_error(0).desc())
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, even in FP32 engines
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise _rejected(log.errors[0] if log.errors else "it gave no reason")
        (folder / FILE).write_bytes(plan)
        return device

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> NoReturn:
        self.require_run()


def standard() -> TensorRt:
    return TensorRt("tensorrt", _gpu_name)


def rtx() -> TensorRt:
    # Its engines hold no kernels yet; the GPU that loads one chooses them.
    return TensorRt("tensorrt_rtx", lambda: "any GPU that TensorRT-RTX supports")


def _gpu_name() -> str:
    """Asked before TensorRT is, because it can crash where there is no driver."""
    with needs_extra("tensorrt", "The runtime tensorrt"):
        from cuda.bindings import runtime as cuda
    status, count = cuda.cudaGetDeviceCount()
    if status == cuda.cudaError_t.cudaSuccess and count:
        status, properties = cuda.cudaGetDeviceProperties(0)
        if status == cuda.cudaError_t.cudaSuccess:
            return str(properties.name.decode())
    raise EdgedetError(
        f"TensorRT builds only on an NVIDIA GPU, and none was found ({status.name}). "
        "Build on the target machine, or use --runtime tensorrt-rtx."
    )


@cache
def _error_log(trt: Any) -> Any:
    """TensorRT keeps one logger per process, which must outlive everything that it made."""

    class ErrorLog(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            # With no driver, RTX logs CUDA's error 35 even when the build goes well.
            if int(severity) <= int(trt.ILogger.ERROR) and "cudaError 35" not in message:
                self.errors.append(message)

    return ErrorLog()


def _rejected(reason: str) -> EdgedetError:
    return EdgedetError(
        f"TensorRT rejected this model ({' '.join(reason.split())}). "
        "Try another precision or backbone."
    )
