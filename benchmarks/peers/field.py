"""The models that race, each made once and kept in the work folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

import edgedet
from benchmarks.peers.yolo import Yolo
from benchmarks.peers.yolo_files import write_dataset
from edgedet.datasets.dataset import Dataset
from edgedet.defaults import SHOWING_THRESHOLD
from edgedet.images import Image
from edgedet.storage import sha256

PEER_SIZE = 320
PEER_MINUTES = 2
TIMED_IMAGES = 48
TYPICAL_BOXES = 10
INT8 = {"runtime": "openvino", "precision": "int8"}
PEER_INT8 = {"format": "openvino", "quantize": 8, "imgsz": PEER_SIZE}
# Its `nms` option, for each of the heads that YOLO26 can export.
PEER_HEADS = {"nms": None, "nms-free": False}


@dataclass(frozen=True)
class Frames:
    """Decoded images, and a file that has the same for the peer."""

    images: list[Image]
    file: Path

    @classmethod
    def saved(cls, images: list[Image], file: Path) -> "Frames":
        np.savez(file, *images)
        return cls(images, file)


def busy_threshold(engine: Path, images: list[Image]) -> float:
    """One at which it finds a few boxes in an image, however briefly it was trained."""
    with edgedet.open_engine(engine, score_threshold=0) as predictor:
        return median(float(predictor(each).scores[: TYPICAL_BOXES + 1].min()) for each in images)


@dataclass
class Field:
    dataset: Dataset
    work: Path
    yolo: Yolo
    minutes: float
    given_weights: Path | None

    @cached_property
    def photos(self) -> Frames:
        images = list(self.dataset.validation().spread(TIMED_IMAGES).images())
        return Frames.saved(images, self.work / "photos.npz")

    @cached_property
    def checkpoint(self) -> Path:
        path = self.work / f"default-{self.minutes:g}-minutes.safetensors"
        if not path.exists():
            edgedet.train(self.dataset, minutes=self.minutes, device="cpu", out=path)
        return path

    @cached_property
    def engine(self) -> Path:
        path = self.work / f"{self.checkpoint.stem}-int8"
        if not path.exists():
            onnx = edgedet.export(self.checkpoint, out=self.checkpoint.with_suffix(".onnx")).onnx
            edgedet.build_engine(onnx, data=self.dataset, out=path, **INT8)
        return path

    @cached_property
    def peer_data(self) -> Path:
        return write_dataset(self.work / "data", self.dataset.training(), self.dataset.validation())

    @cached_property
    def peer_weights(self) -> Path:
        """A copy, since it exports beside them."""
        if self.given_weights is not None:
            path = self.work / f"yolo-{sha256(self.given_weights)[:8]}.pt"
            path.write_bytes(self.given_weights.read_bytes())
        elif not (path := self.work / "yolo-brief.pt").exists():
            options = {"size": PEER_SIZE, "minutes": PEER_MINUTES, "out": path}
            self.yolo.call("train", data=self.peer_data, **options)
        return path

    @cached_property
    def peer_head(self) -> str:
        """Whichever is faster here."""
        engines = {head: self._peer_engine(head) for head in PEER_HEADS}
        trials = [
            (self.peer_predicts(self.photos, engine=engine)["total"], head)
            for head, engine in 3 * list(engines.items())
        ]
        return min(trials)[1]

    @cached_property
    def imported_engine(self) -> Path:
        """The peer's weights, with no guard on INT8, since its own export has none."""
        weights, head = self.peer_weights, self.peer_head
        path = self.work / f"{weights.stem}-{head}-imported-int8"
        if not path.exists():
            theirs, ours = self.work / "theirs.onnx", self.work / "imported.onnx"
            options = {"format": "onnx", "imgsz": PEER_SIZE, "nms": PEER_HEADS[head]}
            self.yolo.call("export", weights=weights, out=theirs, **options)
            edgedet.import_model(theirs, out=ours)
            edgedet.build_engine(ours, data=self.dataset, max_drop=1, out=path, **INT8)
        return path

    def peer_predicts(
        self, frames: Frames, threshold: float = SHOWING_THRESHOLD, engine: Path | None = None
    ) -> dict[str, float]:
        model = engine or self._peer_engine(self.peer_head)
        options = {"size": PEER_SIZE, "threshold": threshold}
        return self.yolo.call("predict", model=model, images=frames.file, **options)

    def _peer_engine(self, head: str) -> Path:
        path = self.work / f"{self.peer_weights.stem}-{head}_openvino_model"
        if not path.exists():
            options = {"data": self.peer_data, "nms": PEER_HEADS[head], **PEER_INT8}
            self.yolo.call("export", weights=self.peer_weights, out=path, **options)
        return path
