"""Measuring several engines under one protocol."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import product
from pathlib import Path

import numpy as np

from edgedet import __version__
from edgedet.accuracy import Assessment, assess, detect_all, save_results
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import generated_images
from edgedet.deploy.choose import load_runtime
from edgedet.deploy.engine import Engine, require_threads
from edgedet.host import GpuState, this_host
from edgedet.images import Image
from edgedet.measure.intervals import percentile_interval
from edgedet.measure.latency import ROUNDS, Round, time_round, timing_images
from edgedet.measure.record import Conditions, Latency, Percentiles, Profile, rounds_of
from edgedet.predictor import require_threshold
from edgedet.progress import Progress, track

STAND_IN_IMAGES = 30
AROUND_ENGINE = ("preprocess", "postprocess")


@dataclass(frozen=True)
class Entry:
    """An engine that is known to load, with its score, ready to be timed."""

    engine: Engine
    assessment: Assessment | None = None
    notes: Sequence[str] = ()
    varied: Sequence[str] = ()
    label: str | None = None
    ruled_out: str | None = None
    screening: bool = False


@dataclass(frozen=True)
class Bench:
    """`split` is what is scored and timed; without one, generated images are only timed."""

    split: Split | None
    score_threshold: float
    threads: int | None

    def __post_init__(self) -> None:
        require_threshold(self.score_threshold)
        require_threads(self.threads)

    def enter(self, engine: Engine, progress: Progress, results: Path | None = None) -> Entry:
        """Score an engine, if it is trained and there is something to score it on."""
        model, split = engine.manifest.model, self.split
        with engine.predictor(self.score_threshold, self.threads) as predictor:
            if split is None or not model.is_trained:
                predictor.runner.run()
                return Entry(engine)
            found = detect_all(predictor, split, progress)
        if results is not None:
            save_results(split, found, results)
        notes = split.overlap_notes(trained=model.trained_on, calibrated=engine.manifest.tuned_on)
        if unscored := len(model.classes) - len(split.classes):
            notes.append(f"{unscored} of the engine's classes are not in the data, and not scored.")
        return Entry(engine, assess(split, found), notes)

    def time(
        self,
        entries: Sequence[Entry],
        progress: Progress,
        guard: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> list[Profile]:
        """Time in interleaved rounds, so that drift hits every engine alike.

        One engine is loaded at a time: memory stays flat, and no idle thread pool spins against
        the engine on the clock. If `guard` swallows an engine's failure, that engine drops out.
        """
        split = self.split or generated_images(STAND_IN_IMAGES)
        images = timing_images(split)
        started = datetime.now(timezone.utc)
        timed: list[tuple[Entry, list[Round]]] = [(entry, []) for entry in entries]
        for number, (entry, rounds) in track([*product(range(ROUNDS), timed)], "Timing", progress):
            if len(rounds) == number:
                with guard(entry.engine.folder.name):
                    rounds.append(self._round(entry.engine, images, number))

        def conditions(entry: Entry, threads: int | None) -> Conditions:
            return Conditions(
                images=split.describe(),
                images_are_stand_ins=self.split is None,
                score_threshold=self.score_threshold,
                threads=threads,
                runtime_version=load_runtime(entry.engine.manifest.runtime).version,
                edgedet_version=__version__,
                started=started,
            )

        return [
            _profile(entry, rounds, conditions(entry, rounds[0].threads))
            for entry, rounds in timed
            if len(rounds) == ROUNDS
        ]

    def _round(self, engine: Engine, images: Sequence[Image], number: int) -> Round:
        with engine.predictor(self.score_threshold, self.threads) as predictor:
            timed = time_round(predictor, images, number)
            is_last = number == ROUNDS - 1
            return replace(timed, layers=predictor.runner.layers()) if is_last else timed


def _profile(entry: Entry, rounds: list[Round], conditions: Conditions) -> Profile:
    manifest, last, scored = entry.engine.manifest, rounds[-1], entry.assessment
    is_trained, recipe = manifest.model.is_trained, manifest.model.recipe
    stages = [each for each in last.timings if is_trained or each not in AROUND_ENGINE]
    timings = {stage: [each.timings[stage] for each in rounds] for stage in stages}
    by_round = {stage: rounds_of(timings, stage) for stage in stages + ["total"] * is_trained}
    samples = {stage: np.concatenate(calls) for stage, calls in by_round.items()}
    states = [each.gpu_state for each in rounds if each.gpu_state is not None]
    return Profile(
        engine=entry.engine.folder,
        neck=recipe.neck if recipe else None,
        runtime=manifest.runtime,
        precision=manifest.precision,
        device=last.gpu.name if last.gpu else this_host().cpu,
        latency_ms=Latency(**{stage: Percentiles.of(each) for stage, each in samples.items()}),
        latency_intervals_ms={
            stage: {f"p{each}": percentile_interval(calls, each) for each in (50, 90, 99)}
            for stage, calls in by_round.items()
            if stage in ("engine", "total")
        },
        accuracy=scored.accuracy if scored else None,
        best_f1=scored.best_f1 if scored else None,
        accuracy_detail=scored.detail if scored else None,
        ruled_out=entry.ruled_out,
        screening=entry.screening,
        notes=[*entry.notes, *manifest.model.postprocessing.notes, *_disturbances(states)],
        varied=list(entry.varied),
        label=entry.label,
        protocol=conditions,
        host=this_host(),
        gpu=last.gpu,
        gpu_states=states or None,
        layers=last.layers,
        manifest=manifest,
        timings_ms=timings,
    )


def _disturbances(states: Sequence[GpuState]) -> Iterator[str]:
    if reasons := sorted({reason for each in states for reason in each.throttling or ()}):
        yield f"The GPU was throttled while this was timed: {', '.join(reasons)}."
    if any(each.other_processes for each in states):
        yield "Other processes had the GPU open while this was timed."
