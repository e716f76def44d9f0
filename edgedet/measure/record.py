"""A profile: one engine's measurements, and the conditions that they were taken under."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import AwareDatetime, model_validator
from typing_extensions import Self

from edgedet.accuracy import Accuracy, AccuracyDetail, OperatingPoint
from edgedet.catalog import PRECISIONS
from edgedet.errors import InputError
from edgedet.host import Gpu, GpuState, Host
from edgedet.manifest import ENGINE_INDEX, EngineManifest, ImageSet
from edgedet.measure.intervals import Interval
from edgedet.records import Record, Stored
from edgedet.runner import Layer

PARTS_OF_TOTAL = ("preprocess", "engine", "postprocess")
# By stage, then round, then call.
Timings = dict[str, list[list[float]]]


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


class StageCost(Record):
    """One stage of the network. `ms` is for a call, and `multiply_adds` for an image."""

    ms: float
    parameters: int
    multiply_adds: int


class Load(Record):
    """What else took the CPU while an engine was timed."""

    cpus: int  # that this process may use
    # How many of them other processes kept busy, on average.
    other_cores: float
    # How many a hypervisor gave to other machines while they had work.
    stolen_cores: float
    # The share of scheduling periods in which a CPU quota ran out. None without a quota.
    throttled_share: float | None


class Pacing(Record):
    """Frames that came at a fixed rate, as from a camera. Each is due when the next one comes."""

    fps: float
    frames: int
    # Those that were late or dropped.
    missed: int
    # Those that a newer frame replaced before the engine was free.
    dropped: int
    # From a frame's arrival to its boxes, so with any wait, and after any idling.
    latency_ms: Percentiles


class Window(Record):
    """One stretch of a long run."""

    ends_at_s: float
    calls: int
    latency_ms: Percentiles
    missed: int | None  # None unless paced
    gpu_state: GpuState | None = None


class Drift(Record):
    """A long run's latency over time."""

    seconds: float
    windows: list[Window]
    # The median of its last quarter over that of its first. None if it had too few calls.
    change: Interval | None
    load: Load | None = None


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
    # 95% intervals of "engine" and "total", by "p50", "p90" and "p99".
    latency_intervals_ms: dict[str, dict[str, Interval]] | None = None
    # By "input", "backbone", "neck", "head" and "decode", as far as the network has them.
    stages: dict[str, StageCost] | None = None
    pacing: Pacing | None = None
    drift: Drift | None = None
    load: Load | None = None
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
    timings_ms: Timings

    @model_validator(mode="after")
    def _can_be_ranked(self) -> Self:
        if self.precision not in PRECISIONS:
            raise ValueError(f"{self.precision!r} is no precision")
        for stage in ("engine", "total") if self.latency_ms.total else ("engine",):
            if not self.timings_ms.keys() >= set(PARTS_OF_TOTAL if stage == "total" else [stage]):
                raise ValueError(f"timings_ms has no samples of {stage}")
            rounds = self.rounds(stage)
            if len(rounds) < 2 or not all(len(calls) and calls.min() >= 0 for calls in rounds):
                raise ValueError("timings_ms needs two or more rounds of calls")
        return self

    def rounds(self, stage: str) -> list[NDArray[np.float64]]:
        return rounds_of(self.timings_ms, stage)

    def samples(self, stage: str) -> NDArray[np.float64]:
        """Every call's milliseconds in one of `Latency`'s stages, which must have been timed."""
        return np.concatenate(self.rounds(stage))

    @property
    def stages_share(self) -> float | None:
        """The stages' sum over the median that it should explain, since it is not scaled to fit."""
        whole = self.latency_ms.compute or self.latency_ms.engine
        return sum(each.ms for each in self.stages.values()) / whole.p50 if self.stages else None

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


def rounds_of(timings: Timings, stage: str) -> list[NDArray[np.float64]]:
    parts = PARTS_OF_TOTAL if stage == "total" else (stage,)
    by_round = zip(*(timings[part] for part in parts), strict=True)
    return [np.sum(calls, axis=0) for calls in by_round]


def _seen_from(folder: Path, engine: Path) -> Path:
    """A path that is safe to publish: relative if the engine is near, or else only its name."""
    folder, engine = folder.resolve(), engine.resolve()
    is_near = folder in engine.parents[:2] or folder.parent in engine.parents[:2]
    return Path(os.path.relpath(engine, folder) if is_near else engine.name)
