"""Inference runtimes. Each builds engines from ONNX, and opens the ones that it can run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import onnx

from edgedet.manifest import EngineManifest
from edgedet.predictor import Runner


@dataclass(frozen=True)
class Int8Layout:
    """Where a runtime wants its quantize and dequantize pairs, so that it can fuse them."""

    # Besides the weighted operators, those whose inputs are quantized.
    other_ops: tuple[str, ...]
    # Signed activations with zero point 0, or else unsigned ones over their true range.
    symmetric: bool
    # Whether each operator is also followed by a pair, and takes an integer bias.
    whole_operators: bool
    # 8, or 7 on a CPU whose kernels would overflow.
    weight_bits: int = 8


class Runtime(Protocol):
    version: str

    @property
    def precisions(self) -> tuple[str, ...]: ...

    @property
    def int8_layout(self) -> Int8Layout: ...

    def require_build(self, precision: str) -> None:
        """Raise unless this machine can build at one of the runtime's `precisions`."""

    def require_run(self) -> None:
        """Raise unless engines can be opened here."""

    def build(self, model: onnx.ModelProto, precision: str, folder: Path) -> str:
        """Write the runtime's own files, and return the device that they are for."""

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> Runner: ...
