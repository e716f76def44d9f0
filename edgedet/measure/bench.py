"""Measuring several engines under one protocol."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgedet import __version__
from edgedet.accuracy import Assessment, assess, detect_all, save_results
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import generated_images
from edgedet.deploy.choose import load_runtime
from edgedet.deploy.engine import Engine, require_threads
from edgedet.host import this_host
from edgedet.manifest import StageSize
from edgedet.measure.intervals import percentile_interval
from edgedet.measure.latency import Stopwatch, resizing_on, timing_images
from edgedet.measure.load import disturbances, load_between, over_quota, read_counters
from edgedet.measure.record import (
    Conditions,
    Latency,
    Load,
    Percentiles,
    Profile,
    StageCost,
    rounds_of,
)
from edgedet.measure.rounds import WARM_UP_CALLS, Guard, Round, Schedule, tail_notes
from edgedet.measure.sustained import Plan, sustain
from edgedet.predictor import require_threshold
from edgedet.progress import Progress
from edgedet.runner import Layer

STAND_IN_IMAGES = 30


@dataclass(frozen=True)
class Entry:
    """An engine with its score, ready to be timed."""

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
        if split is None or not model.is_trained:
            return Entry(engine)
        with engine.predictor(self.score_threshold, self.threads) as predictor:
            found = detect_all(predictor, split, progress)
        if results is not None:
            save_results(split, found, results)
        notes = split.overlap_notes(trained=model.trained_on, calibrated=engine.manifest.tuned_on)
        if unscored := len(model.classes) - len(split.classes):
            notes.append(f"{unscored} of the engine's classes are not in the data, and not scored.")
        return Entry(engine, assess(split, found), notes)

    def time(
        self, entries: Sequence[Entry], progress: Progress, guard: Guard = nullcontext
    ) -> list[Profile]:
        """Time them side by side. If `guard` swallows an engine's failure, that one drops out."""
        split, started = self._timed_split(), datetime.now(timezone.utc)
        images = timing_images(split)
        with TemporaryDirectory() as cache, resizing_on(self.threads):
            schedule = Schedule(
                lambda engine: engine.predictor(self.score_threshold, self.threads, Path(cache)),
                images,
                guard,
                bounds_tails=not any(entry.screening for entry in entries),
            )
            before = read_counters()
            timed = schedule.time([entry.engine for entry in entries], progress)
            load = load_between(before, read_counters())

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
            _profile(entry, rounds, conditions(entry, rounds[0].threads), load)
            for entry, rounds in zip(entries, timed, strict=True)
            if rounds is not None
        ]

    def sustain(self, engine: Engine, timed: Profile, plan: Plan, progress: Progress) -> Profile:
        """Its profile, with a long or paced run added."""
        images = timing_images(self._timed_split())
        with (
            engine.predictor(self.score_threshold, self.threads) as predictor,
            resizing_on(self.threads),
        ):
            watch = Stopwatch(predictor, images)
            watch.warm_up(WARM_UP_CALLS, 0.0)
            before = read_counters()
            pacing, drift = sustain(watch.call, plan, predictor.runner.gpu_state, progress)
            load = load_between(before, read_counters())
        states = [each.gpu_state for each in drift.windows if each.gpu_state is not None]
        run = "paced run" if pacing else "long run"
        notes = [*timed.notes, *disturbances(load, timed.protocol.threads, states, f"in the {run}")]
        if not predictor.model.is_trained:
            notes.append(f"The engine is untrained, so the {run} timed no post-processing.")
        drift = drift.model_copy(update={"load": load})
        return timed.model_copy(update={"pacing": pacing, "drift": drift, "notes": notes})

    def _timed_split(self) -> Split:
        return self.split or generated_images(STAND_IN_IMAGES)


def _profile(
    entry: Entry, rounds: list[Round], conditions: Conditions, load: Load | None
) -> Profile:
    manifest, last, scored = entry.engine.manifest, rounds[-1], entry.assessment
    recipe, threads = manifest.model.recipe, conditions.threads
    timings = {stage: [each.timings[stage] for each in rounds] for stage in last.timings}
    stages = [*timings, "total"] if manifest.model.is_trained else list(timings)
    by_round = {stage: rounds_of(timings, stage) for stage in stages}
    samples = {stage: np.concatenate(calls) for stage, calls in by_round.items()}
    states = [each.gpu_state for each in rounds if each.gpu_state is not None]
    layers = _typical([each.layers for each in rounds if each.layers])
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
        stages=_stage_costs(layers or [], manifest.stages or {}),
        load=load,
        accuracy=scored.accuracy if scored else None,
        best_f1=scored.best_f1 if scored else None,
        accuracy_detail=scored.detail if scored else None,
        ruled_out=entry.ruled_out,
        screening=entry.screening,
        notes=[
            *entry.notes,
            *manifest.model.postprocessing.notes,
            *tail_notes(len(samples.get("total", ())), entry.screening),
            *over_quota(threads),
            *disturbances(load, threads, states, "while this was timed"),
        ],
        varied=list(entry.varied),
        label=entry.label,
        protocol=conditions,
        host=this_host(),
        gpu=last.gpu,
        gpu_states=states or None,
        layers=layers,
        manifest=manifest,
        timings_ms=timings,
    )


def _typical(passes: list[list[Layer]]) -> list[Layer] | None:
    """The median pass by its sum: the middle one, or the mean of the middle two."""
    if not passes:
        return None
    ranked = sorted(passes, key=lambda layers: sum(each.ms for each in layers))
    upper = {each.name: each.ms for each in ranked[len(ranked) // 2]}
    return [
        each.model_copy(update={"ms": (each.ms + upper.get(each.name, each.ms)) / 2})
        for each in ranked[(len(ranked) - 1) // 2]
    ]


def _stage_costs(layers: list[Layer], sizes: dict[str, StageSize]) -> dict[str, StageCost] | None:
    if not sizes or not layers or any(each.stage is None for each in layers):
        return None
    return {
        stage: StageCost(ms=sum(each.ms for each in layers if each.stage == stage), **dict(size))
        for stage, size in sizes.items()
    }
