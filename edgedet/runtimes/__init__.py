"""Inference runtimes. Each builds engines, and opens the ones that it can run."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import onnx

from edgedet import graph
from edgedet.host import Gpu, this_host
from edgedet.manifest import EngineManifest, ModelManifest, StageSize
from edgedet.progress import Progress, silent
from edgedet.runner import Runner

Source = TypeVar("Source")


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
    # Whether a convolution feeds a sum directly, so that only the sum's other input has a pair.
    fuses_sums: bool = False


@dataclass(frozen=True)
class Order:
    """What to build, and where."""

    precision: str
    folder: Path
    workspace_mib: int | None = None
    progress: Progress = silent
    # The nodes to keep in FP32, where the precision is a setting and not in the graph.
    float_nodes: Collection[str] = ()


class Runtime(ABC, Generic[Source]):
    """The defaults are those of a runtime that works on any CPU."""

    version: str
    precisions: tuple[str, ...]
    # What `compare` measures unless it is told.
    usual_precisions: tuple[str, ...] = ("fp32", "int8")

    def gpu(self) -> Gpu | None:
        """The GPU that an engine built here and now is for."""
        return None

    def device(self) -> str:
        gpu = self.gpu()
        return gpu.name if gpu else this_host().cpu

    def require_build(self, precision: str) -> None:
        """Raise unless this machine can build at one of the runtime's `precisions`."""

    def require_run(self) -> None:
        """Raise unless engines can be opened here."""

    def mismatch(self, manifest: EngineManifest) -> str | None:
        """What an engine was built for and what is here instead, if that keeps it from running."""
        return None

    @abstractmethod
    def stage_sizes(self, source: Path) -> dict[str, StageSize]:
        """Of a file that it builds from."""

    @abstractmethod
    def build(self, model: Source, order: Order) -> None:
        """Write the runtime's own files."""

    @abstractmethod
    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> Runner: ...

    def open_cached(
        self, folder: Path, manifest: EngineManifest, threads: int, cache: Path
    ) -> Runner:
        """For an engine that will be opened many times. `cache` is a folder that lasts as long."""
        return self.open(folder, manifest, threads)


class GraphRuntime(Runtime[onnx.ModelProto]):
    """One that builds from ONNX, with the precision already in the graph."""

    @property
    @abstractmethod
    def int8_layout(self) -> Int8Layout: ...

    def stage_sizes(self, source: Path) -> dict[str, StageSize]:
        model, manifest = graph.read_model(source)
        return graph.stage_sizes(model, manifest.batch)

    def mismatch(self, manifest: EngineManifest) -> str | None:
        bits = manifest.int8_weight_bits
        if bits is not None and bits > self.int8_layout.weight_bits:
            return "a CPU with VNNI, and its sums would overflow on this one"
        return None


class CheckpointRuntime(Runtime[Path]):
    """One that runs a checkpoint as it is."""

    @abstractmethod
    def describe(self, checkpoint: Path, batch: int) -> tuple[ModelManifest, int]:
        """Its manifest, and its multiply-adds for one image."""
