"""The `torch` runtime: a checkpoint run by PyTorch itself, as the baseline for the others."""

import shutil
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from edgedet.errors import InputError, needs_extra
from edgedet.host import Gpu
from edgedet.manifest import CheckpointManifest, EngineManifest, ModelManifest, StageSize
from edgedet.models.checkpoint import load_weights, read_manifest
from edgedet.models.detector import Detector
from edgedet.models.runner import TorchRunner
from edgedet.models.stages import metered, parameters_by_stage
from edgedet.runner import Runner
from edgedet.runtimes import CheckpointRuntime, Order

FILE = "model.safetensors"


class Torch(CheckpointRuntime):
    """It builds for the GPU if PyTorch finds one, and else for the CPU."""

    version = str(torch.__version__)
    precisions = ("fp32", "fp16")

    def __init__(self) -> None:
        # A ROCm build also answers to `cuda`.
        self._has_gpu = torch.version.cuda is not None and torch.cuda.is_available()
        self.usual_precisions = ("fp16",) if self._has_gpu else ("fp32",)

    def gpu(self) -> Gpu | None:
        if not self._has_gpu:
            return None
        with needs_extra("cuda", "The runtime torch, on a GPU,"):
            from edgedet.runtimes.cuda import this_gpu
        return this_gpu()

    def require_build(self, precision: str) -> None:
        if self.gpu() is None and precision != "fp32":
            raise InputError(
                f"The runtime torch has {precision} only on an NVIDIA GPU, and PyTorch finds none. "
                "Use fp32."
            )

    def mismatch(self, manifest: EngineManifest) -> str | None:
        if manifest.gpu is not None and self.gpu() is None:
            return f"{manifest.gpu}, but PyTorch finds no NVIDIA GPU here"
        return None

    def describe(self, checkpoint: Path, batch: int) -> tuple[ModelManifest, int]:
        trained = read_manifest(checkpoint)
        detector = load_weights(checkpoint, trained, trained.recipe.size)
        multiply_adds = sum(each.multiply_adds for each in _sizes(detector, trained).values())
        return detector.describe(trained, batch), multiply_adds

    def stage_sizes(self, source: Path) -> dict[str, StageSize]:
        trained = read_manifest(source)
        return _sizes(load_weights(source, trained, trained.recipe.size), trained)

    def build(self, model: Path, order: Order) -> None:
        shutil.copyfile(model, order.folder / FILE)

    def open(self, folder: Path, manifest: EngineManifest, threads: int) -> Runner:
        model = manifest.model
        detector = load_weights(
            folder / FILE, read_manifest(folder / FILE), model.preprocessing.size
        )
        if manifest.gpu is None:
            return TorchRunner(detector, model, threads)
        from edgedet.models.cuda_network import TorchNetwork
        from edgedet.runtimes.gpu_runner import GpuRunner

        return GpuRunner(model, partial(TorchNetwork, detector, manifest.precision))


def _sizes(detector: Detector, trained: CheckpointManifest) -> dict[str, StageSize]:
    counter, parameters = FlopCounterMode(display=False), parameters_by_stage(detector)
    with counter, metered(detector, counter.get_total_flops) as flops:
        TorchRunner(detector.requires_grad_(False), detector.describe(trained, 1)).run()
    return {
        stage: StageSize(parameters=parameters[stage], multiply_adds=int(count) // 2)
        for stage, count in flops.items()
    }
