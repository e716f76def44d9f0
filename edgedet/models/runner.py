"""A PyTorch detector behind the interface that engines have."""

import torch

from edgedet.manifest import ModelManifest
from edgedet.models.detector import Deployed, Detector
from edgedet.postprocess import Floats
from edgedet.preprocess import blank_batch


class TorchRunner:
    def __init__(self, detector: Detector, model: ModelManifest) -> None:
        self.images = blank_batch(model.batch, model.preprocessing)
        self.threads = torch.get_num_threads()
        self._network = Deployed(detector).eval()
        self._device = next(detector.parameters()).device

    def run(self) -> tuple[Floats, Floats]:
        with torch.inference_mode():
            boxes, scores = self._network(torch.from_numpy(self.images).to(self._device))
        return boxes.cpu().numpy(), scores.cpu().numpy()
