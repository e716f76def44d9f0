"""A PyTorch detector behind the interface that engines have."""

import time
from statistics import median

import torch

from edgedet.host import this_host
from edgedet.manifest import ModelManifest
from edgedet.models.detector import Deployed, Detector
from edgedet.models.stages import metered
from edgedet.postprocess import Floats
from edgedet.preprocess import blank_batch
from edgedet.runner import Layer, Runner, profiled_passes


class TorchRunner(Runner):
    threads: int

    def __init__(
        self, detector: Detector, model: ModelManifest, threads: int | None = None
    ) -> None:
        self.images = blank_batch(model.batch, model.preprocessing)
        self.threads = threads or min(torch.get_num_threads(), this_host().cores)
        self._network = Deployed(detector).eval()
        self._device = next(detector.parameters()).device

    def run(self) -> tuple[Floats, Floats]:
        # The setting is the whole process's, so it is put back.
        callers_threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.inference_mode():
                boxes, scores = self._network(torch.from_numpy(self.images).to(self._device))
        finally:
            torch.set_num_threads(callers_threads)
        return boxes.cpu().numpy(), scores.cpu().numpy()

    def layers(self) -> list[Layer]:
        """One for each stage. Nothing is fused, and on a CPU a module is done as it returns."""
        passes = []
        for _ in profiled_passes():
            with metered(self._network.detector, time.perf_counter) as seconds:
                self.run()
            passes.append(seconds)
        return [
            Layer(
                name=stage, nodes=[], stage=stage, ms=1e3 * median(each[stage] for each in passes)
            )
            for stage in passes[0]
        ]
