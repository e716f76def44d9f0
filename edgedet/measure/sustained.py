"""One engine as it will be deployed: for a long time, or at a camera's pace, or both."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter, sleep

import numpy as np

from edgedet.errors import InputError
from edgedet.host import GpuState
from edgedet.measure.intervals import unpaired_ratio
from edgedet.measure.record import Drift, Pacing, Percentiles, Window
from edgedet.progress import Progress

PACED_SECONDS = 10.0
LONGEST_SECONDS = 7 * 24 * 3600
HIGHEST_FPS = 100_000
WINDOWS = 20
# Calls are counted in bins this much apart, so that a week takes no more memory than a minute.
BIN_RATIO = 1.001


@dataclass(frozen=True)
class Plan:
    """Without `fps`, each call starts as the last one ends."""

    fps: float | None
    seconds: float

    @classmethod
    def of(cls, fps: float | None, seconds: float | None) -> "Plan | None":
        if fps is None and seconds is None:
            return None
        if fps is not None and not 0 < fps <= HIGHEST_FPS:
            raise InputError(f"Cannot pace at --fps {fps:g}. Give more than 0, to {HIGHEST_FPS:,}.")
        seconds = PACED_SECONDS if seconds is None else seconds
        if not 0 < seconds <= LONGEST_SECONDS:
            raise InputError(
                f"Cannot run for --seconds {seconds:g}. Give more than 0, to {LONGEST_SECONDS:,}."
            )
        if fps is not None and fps * seconds < 2:
            raise InputError(
                f"At --fps {fps:g}, {seconds:g} seconds hold fewer than two frames. "
                "Give more --seconds."
            )
        return cls(fps, seconds)


@dataclass
class _Tally:
    bins: Counter[int] = field(default_factory=Counter)
    late: int = 0
    dropped: int = 0
    gpu_state: GpuState | None = None

    def add(self, seconds: float) -> None:
        self.bins[round(math.log(1e3 * seconds, BIN_RATIO))] += 1


def sustain(
    call: Callable[[], None],
    plan: Plan,
    gpu_state: Callable[[], GpuState | None],
    progress: Progress,
) -> tuple[Pacing | None, Drift]:
    """A camera keeps only its newest frame, and each is due when the next one comes."""
    tallies = [_Tally() for _ in range(WINDOWS)]
    fps, task = plan.fps, "Pacing" if plan.fps else "Running"
    frames = round(plan.seconds * fps) if fps else 0
    frame, reported, origin = -1, (-1, -1), perf_counter()
    while True:
        arrival = now = perf_counter() - origin
        dropped = 0
        if fps:
            dropped = max(0, min(int(now * fps), frames - 1) - frame - 1)
            frame += dropped + 1
            arrival = frame / fps
        if frame == frames or arrival >= plan.seconds:
            break
        if arrival > now:
            sleep(arrival - now)
        call()
        end = perf_counter()
        window = WINDOWS * frame // frames if fps else int(WINDOWS * arrival / plan.seconds)
        tally, latency = tallies[window], end - origin - arrival
        tally.add(latency)
        tally.dropped += dropped
        tally.late += bool(fps and latency > 1 / fps)
        if reported != (window, int(arrival)):
            reported, tally.gpu_state = (window, int(arrival)), gpu_state()
            progress(task, arrival / plan.seconds)
            origin += perf_counter() - end  # The camera waits, or this would cost frames.
    progress(task, 1.0)
    return _pacing(tallies, fps, frames) if fps else None, _drift(tallies, plan)


def _pacing(tallies: list[_Tally], fps: float, frames: int) -> Pacing:
    dropped = sum(each.dropped for each in tallies)
    return Pacing(
        fps=fps,
        frames=frames,
        missed=dropped + sum(each.late for each in tallies),
        dropped=dropped,
        latency_ms=_percentiles(sum((each.bins for each in tallies), Counter())),
    )


def _drift(tallies: list[_Tally], plan: Plan) -> Drift:
    windows = [
        Window(
            ends_at_s=plan.seconds * number / WINDOWS,
            calls=each.bins.total(),
            latency_ms=_percentiles(each.bins),
            missed=each.late + each.dropped if plan.fps else None,
            gpu_state=each.gpu_state,
        )
        for number, each in enumerate(tallies, 1)
        if each.bins
    ]
    medians, quarter = [np.array([each.latency_ms.p50]) for each in windows], len(windows) // 4
    change = unpaired_ratio(medians[-quarter:], medians[:quarter], 50) if quarter > 1 else None
    return Drift(seconds=plan.seconds, windows=windows, change=change)


def _percentiles(bins: Counter[int]) -> Percentiles:
    exponents, counts = np.transpose(sorted(bins.items()))
    ranks = np.searchsorted(100 * counts.cumsum(), counts.sum() * np.array([50, 90, 99]))
    p50, p90, p99 = BIN_RATIO ** exponents[ranks]
    return Percentiles(p50=p50, p90=p90, p99=p99)
