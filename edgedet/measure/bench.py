"""Measuring several engines under one protocol."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from edgedet import __version__
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import generated_images
from edgedet.deploy.choose import load_runtime
from edgedet.deploy.engine import Engine, require_threads
from edgedet.host import this_host
from edgedet.measure.accuracy import Accuracy, coco_results, detect_all, score
from edgedet.measure.latency import ROUNDS, Round, time_round, timing_images
from edgedet.measure.record import Conditions, Latency, Percentiles, Profile
from edgedet.predictor import Predictor, require_threshold
from edgedet.progress import Progress, track

STAND_IN_IMAGES = 28


@dataclass(frozen=True)
class Entry:
    """An engine that is known to load, with its score, ready to be timed."""

    engine: Engine
    accuracy: Accuracy | None
    notes: Sequence[str]


@dataclass(frozen=True)
class Bench:
    """`split` is what is scored and timed; without one, generated images are only timed."""

    split: Split | None
    score_threshold: float
    threads: int | None

    def __post_init__(self) -> None:
        require_threshold(self.score_threshold)
        require_threads(self.threads)

    def enter(
        self,
        engine: Engine,
        progress: Progress,
        notes: Sequence[str] = (),
        detections_file: Path | None = None,
    ) -> Entry:
        """Score an engine, if it is trained and there is something to score it on."""
        predictor = engine.predictor(self.score_threshold, self.threads)
        if self.split is None or engine.manifest.model.trained_on is None:
            predictor.runner.run()
            return Entry(engine, None, notes)
        found = detect_all(predictor, self.split, progress)
        if detections_file is not None:
            detections_file.write_text(
                json.dumps(coco_results(self.split, found)), encoding="utf-8"
            )
        return Entry(engine, score(self.split, found), notes)

    def time(self, entries: Sequence[Entry], progress: Progress) -> list[Profile]:
        """Time in interleaved rounds, so that drift hits every engine alike.

        One engine is loaded at a time: memory stays flat, and no idle thread pool spins against
        the engine on the clock.
        """
        split = self.split or generated_images(STAND_IN_IMAGES)
        images = timing_images(split)
        started = datetime.now(timezone.utc)
        rounds: list[list[Round]] = [[] for _ in entries]
        threads = [0] * len(entries)
        turns = [(number, index) for number in range(ROUNDS) for index in range(len(entries))]
        for number, index in track(turns, "Timing", progress):
            engine = entries[index].engine
            runner = engine.load(self.threads)
            threads[index] = runner.threads
            model = engine.manifest.model
            rounds[index].append(
                time_round(Predictor(runner, model, self.score_threshold), images, number)
            )
            del runner

        return [
            _profile(
                entry,
                timed,
                Conditions(
                    images=split.describe(),
                    images_are_stand_ins=self.split is None,
                    score_threshold=self.score_threshold,
                    threads=count,
                    runtime_version=load_runtime(entry.engine.manifest.runtime).version,
                    edgedet_version=__version__,
                    started=started,
                ),
            )
            for entry, timed, count in zip(entries, rounds, threads, strict=True)
        ]


def _profile(entry: Entry, rounds: list[Round], conditions: Conditions) -> Profile:
    manifest = entry.engine.manifest
    timings = {"engine": [each.engine for each in rounds]}
    if manifest.model.trained_on is not None:
        timings["preprocess"] = [each.preprocess for each in rounds]
        timings["postprocess"] = [each.postprocess for each in rounds]
    samples = {stage: np.concatenate(calls) for stage, calls in timings.items()}
    if len(samples) > 1:
        samples["total"] = np.sum(list(samples.values()), axis=0)
    return Profile(
        engine=entry.engine.folder,
        neck=manifest.model.recipe.neck,
        runtime=manifest.runtime,
        precision=manifest.precision,
        device=this_host().cpu,
        latency_ms=Latency(**{stage: Percentiles.of(each) for stage, each in samples.items()}),
        accuracy=entry.accuracy,
        notes=list(entry.notes),
        protocol=conditions,
        host=this_host(),
        manifest=manifest,
        timings_ms=timings,
    )
