"""The order in which engines are timed.

A round loads each engine afresh, so that rounds are independent down to where memory lies. Within
it the engines take many short turns, so that whatever slows the machine slows them alike.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from edgedet.deploy.engine import Engine
from edgedet.host import Gpu, GpuState
from edgedet.images import Image
from edgedet.measure.latency import Stopwatch
from edgedet.measure.room import in_groups, wait_for_idle_threads
from edgedet.predictor import Predictor
from edgedet.progress import Progress, track
from edgedet.runner import Layer

ROUNDS = 8
# Each engine's share of a round. A few engines can afford twice as much of both.
TURNS = 6
ROUND_SECONDS = 0.15
FEW_ENGINES = 6
WARM_UP_SECONDS = 0.1
WARM_UP_CALLS = 3
# Untimed calls that win the caches back from the last engine, unless a call dwarfs that cost.
LEAD_IN_SECONDS = 0.002
SLOWEST_LEAD_IN_SECONDS = 0.1
# With fewer than 368 calls, not even the slowest bounds the 99th percentile at 95%.
CALLS_FOR_P99 = 400
LONGEST_ROUND_SECONDS = 2.5
ROUNDS_PER_LAYER_PASS = 2

Guard = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Round:
    """Every call's time in each stage, in milliseconds, and what it ran on."""

    timings: dict[str, list[float]]
    threads: int | None
    gpu: Gpu | None
    gpu_state: GpuState | None
    layers: list[Layer] | None


@dataclass(eq=False)
class _Contestant:
    engine: Engine
    rounds: list[Round] = field(default_factory=list)
    # Both are settled by its first warm-up, so that every round weighs the same.
    call_seconds: float = 0.0
    calls: int = 0
    has_failed: bool = False


@dataclass
class Schedule:
    load: Callable[[Engine], Predictor]
    images: Sequence[Image]
    guard: Guard
    # Whether trained engines get the many calls that a p99 takes.
    bounds_tails: bool = True
    _order: random.Random = field(default_factory=lambda: random.Random(0))

    def time(self, engines: Sequence[Engine], progress: Progress) -> list[list[Round] | None]:
        """None for an engine whose failure the guard swallowed."""
        everyone = [_Contestant(engine) for engine in engines]
        effort = 2 if len(engines) <= FEW_ENGINES else 1
        for number in track(range(ROUNDS), "Timing", progress):
            for group in in_groups(self._shuffled(everyone), lambda each: each.engine):
                self._round(group, number, effort * TURNS, effort * ROUND_SECONDS)
        return [None if each.has_failed else each.rounds for each in everyone]

    def _round(self, group: Sequence[_Contestant], number: int, turns: int, seconds: float) -> None:
        share = math.ceil(len(self.images) / ROUNDS)
        images = [self.images[(number + ROUNDS * step) % len(self.images)] for step in range(share)]
        watches = {}
        with ExitStack() as loaded:
            for each in group:
                with self._guarded(each):
                    watches[each] = Stopwatch(loaded.enter_context(self.load(each.engine)), images)
                    _warm_up(each, watches[each], seconds, self.bounds_tails)
            states, last = {}, None
            for turn in range(turns):
                for each in self._shuffled(group):
                    with self._guarded(each):
                        if calls := each.calls * (turn + 1) // turns - each.calls * turn // turns:
                            if each is not last:
                                _take_over(each, watches[each])
                            watches[each].time(calls)
                            last = each
                        if turn == turns - 1:  # while it is still at the clock that it ran at
                            states[each] = watches[each].predictor.runner.gpu_state()
            for each in self._shuffled(group):
                with self._guarded(each):
                    watch, layers = watches[each], None
                    runner = watch.predictor.runner
                    if number % ROUNDS_PER_LAYER_PASS == 1:
                        wait_for_idle_threads()
                        layers = runner.layers()
                    timed = Round(watch.timings, runner.threads, runner.gpu, states[each], layers)
                    each.rounds.append(timed)

    def _shuffled(self, group: Sequence[_Contestant]) -> list[_Contestant]:
        """So that none always follows the same one."""
        left = [each for each in group if not each.has_failed]
        return self._order.sample(left, len(left))

    @contextmanager
    def _guarded(self, contestant: _Contestant) -> Iterator[None]:
        """The guard is entered only after a failure, since it may be slow."""
        try:
            yield
        except Exception:
            contestant.has_failed = True
            with self.guard(contestant.engine.folder.name):
                raise


def tail_notes(calls: int, is_screening: bool = False) -> list[str]:
    if not 0 < calls < CALLS_FOR_P99:
        return []
    if is_screening:
        return ["Screening times it briefly, so its p99 may be too low."]
    return [
        f"It is too slow to be timed {CALLS_FOR_P99} times, so its p99 may be too low. "
        "`edgedet profile --seconds` takes more samples."
    ]


def _warm_up(
    contestant: _Contestant, watch: Stopwatch, round_seconds: float, bounds_tail: bool
) -> None:
    if contestant.calls:
        watch.call()  # A load's first call allocates. Its turn's lead-in does the rest.
        return
    wait_for_idle_threads()
    contestant.call_seconds = seconds = watch.warm_up(WARM_UP_CALLS, WARM_UP_SECONDS)
    calls = round_seconds / seconds
    if bounds_tail and watch.predictor.model.is_trained:
        calls = max(calls, min(CALLS_FOR_P99 / ROUNDS, LONGEST_ROUND_SECONDS / seconds))
    # Whole passes, so that no image counts extra.
    contestant.calls = math.ceil(calls / watch.calls_per_pass) * watch.calls_per_pass


def _take_over(contestant: _Contestant, watch: Stopwatch) -> None:
    wait_for_idle_threads()
    if contestant.call_seconds < SLOWEST_LEAD_IN_SECONDS:
        watch.warm_up(1, LEAD_IN_SECONDS)
