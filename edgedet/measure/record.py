"""A profile: one engine's measurements, and the conditions that they were taken under."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import AwareDatetime
from typing_extensions import Self

from edgedet.accuracy import Accuracy, AccuracyDetail, OperatingPoint
from edgedet.errors import InputError
from edgedet.host import Gpu, GpuState, Host
from edgedet.manifest import ENGINE_INDEX, EngineManifest, ImageSet
from edgedet.records import Record, Stored
from edgedet.runner import Layer


class Percentiles(Record):
    p50: float
    p90: float
    p99: float

    @classmethod
    def of(cls, samples: NDArray[np.float64]) -> "Percentiles":
        p50, p90, p99 = np.percentile(samples, [50, 90, 99])
        return cls(p50=p50, p90=p90, p99=p99)


class Latency(Record):
    """Per call. Around an untrained engine nothing is timed: its detections would mean nothing."""

    engine: Percentiles
    preprocess: Percentiles | None = None
    postprocess: Percentiles | None = None
    total: Percentiles | None = None
    # The parts of `engine` that a GPU spends, by CUDA events.
    upload: Percentiles | None = None
    compute: Percentiles | None = None
    download: Percentiles | None = None


class Conditions(Record):
    images: ImageSet
    images_are_stand_ins: bool
    score_threshold: float
    threads: int | None  # None on a GPU
    runtime_version: str
    edgedet_version: str
    # Engines that were timed in interleaved rounds share this instant.
    started: AwareDatetime


class Profile(Stored):
    remedy = "Make one with `edgedet profile`."
    format: str = "edgedet-profile"
    engine: Path
    neck: str | None  # None for an imported graph
    runtime: str
    precision: str
    device: str
    latency_ms: Latency
    accuracy: Accuracy | None
    best_f1: OperatingPoint | None = None
    accuracy_detail: AccuracyDetail | None = None
    # Why its study did not train it.
    ruled_out: str | None = None
    # Whether it was only trained to be ranked, on a frozen backbone.
    screening: bool = False
    notes: list[str]
    # The recipe's fields that its study varied, which name it in a table.
    varied: list[str]
    # What names it instead, in a study that was given files.
    label: str | None = None
    protocol: Conditions
    host: Host
    gpu: Gpu | None = None
    # Read as each round ends.
    gpu_states: list[GpuState] | None = None
    layers: list[Layer] | None = None
    manifest: EngineManifest
    # By stage, then round, then call.
    timings_ms: dict[str, list[list[float]]]

    def write(self, path: Path, home: Path | None = None) -> None:
        """`home` is the folder that the file will end up in, if not the one it is written to."""
        engine = _seen_from(home or path.parent, self.engine)
        Stored.write(self.model_copy(update={"engine": engine}), path)

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = super().read(path)
        engine = Path(os.path.normpath(path.parent / stored.engine))
        with suppress(InputError):
            if EngineManifest.read(engine / ENGINE_INDEX) == stored.manifest:
                return stored.model_copy(update={"engine": engine})
        # The engine that was measured has moved or been replaced, so only its name is left.
        return stored.model_copy(update={"engine": Path(engine.name)})


def _seen_from(folder: Path, engine: Path) -> Path:
    """A path that is safe to publish: relative if the engine is near, or else only its name."""
    folder, engine = folder.resolve(), engine.resolve()
    is_near = folder in engine.parents[:2] or folder.parent in engine.parents[:2]
    return Path(os.path.relpath(engine, folder) if is_near else engine.name)
