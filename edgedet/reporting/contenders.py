"""The things that are ranked, and how sure their mAP is."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

from edgedet.measure.intervals import NORMAL, student
from edgedet.measure.noise import Interval, latency
from edgedet.measure.record import Profile
from edgedet.recipe import Recipe
from edgedet.reporting.budget import Budget

# Two engines of one model can differ surely, and by too little to show.
SMALLEST_MAP_GAP = 0.001


@dataclass(frozen=True, eq=False)
class Contender:
    """One design on one runtime at one precision, with a profile for each seed."""

    seeds: list[Profile]
    # The one to ship: the best of those that fit, if half do. The times are its own.
    row: Profile
    median: Interval
    tail: Interval
    # Over seeds, since the best one's score is partly luck. But no more than the engine's to ship.
    map: float

    @classmethod
    def of(cls, seeds: list[Profile], budget: Budget) -> "Contender":
        def tail(row: Profile) -> Interval:
            return latency(row, widest_stage([row]), budget.percentile)

        # Seeds barely differ in time, so the luckiest of many must not decide the fit.
        row = sorted(seeds, key=lambda each: tail(each).value)[(len(seeds) - 1) // 2]
        score = fmean(map(_map_of, seeds))
        if not budget.excess(tail(row).value):
            row = max((x for x in seeds if not budget.excess(tail(x).value)), key=_map_of)
            score = min(score, _map_of(row))
        return cls(seeds, row, latency(row, widest_stage([row])), tail(row), score)

    @property
    def is_scored(self) -> bool:
        return self.row.accuracy is not None

    @property
    def maps(self) -> list[float]:
        return list(map(_map_of, self.seeds))

    @property
    def map_margin(self) -> float | None:
        """Half of the 95% interval over images."""
        return None if self._draws is None else _margin(self._draws)

    @property
    def seed_spread(self) -> float | None:
        return stdev(self.maps) if self.is_scored and len(self.seeds) > 1 else None

    def gap_margin(self, other: "Contender") -> float | None:
        """Half of the 95% interval of their difference, on the same resamples and over seeds."""
        if self._draws is None or other._draws is None:
            return None
        return math.hypot(_margin(self._draws - other._draws), self._seed_margin(other))

    def ties_with(self, rival: "Contender") -> bool:
        """Few or erratic seeds would excuse any gap, so they count for no more than its own ±."""
        gap, margin = self.map - rival.map, self.gap_margin(rival)
        if self._draws is None or rival._draws is None or margin is None:
            return gap < SMALLEST_MAP_GAP
        most = math.hypot(_margin(self._draws - rival._draws), _margin(self._draws))
        return gap < SMALLEST_MAP_GAP or gap <= min(margin, most)

    def _seed_margin(self, other: "Contender") -> float:
        """Student's test of two samples. Engines of the same trainings share their luck."""
        freedom = len(self.seeds) + len(other.seeds) - 2
        if not freedom or self._recipes == other._recipes:
            return 0.0
        squares = sum((score - each.map) ** 2 for each in (self, other) for score in each.maps)
        variance = squares / freedom * (1 / len(self.seeds) + 1 / len(other.seeds))
        return student(freedom) * math.sqrt(variance)

    @property
    def _recipes(self) -> set[Recipe | None]:
        return {row.manifest.model.recipe for row in self.seeds}

    @property
    def _draws(self) -> NDArray[np.float64] | None:
        draws = [row.accuracy_detail.draws for row in self.seeds if row.accuracy_detail]
        return np.mean(draws, axis=0) if len(draws) == len(self.seeds) else None


def gather(rows: Sequence[Profile], budget: Budget) -> list[Contender]:
    """Rows that differ only in their seed are one. A seed that comes again starts another."""
    groups: dict[Hashable, list[Profile]] = {}
    repeats: dict[Hashable, int] = {}
    for row in rows:
        recipe, design = row.manifest.model.recipe, _all_but_seed(row)
        seed = design, recipe and recipe.seed
        repeats[seed] = repeats.get(seed, 0) + 1
        groups.setdefault((design, repeats[seed]), []).append(row)
    return [Contender.of(seeds, budget) for seeds in groups.values()]


def widest_stage(rows: Sequence[Profile]) -> str:
    """Around an untrained engine nothing is timed."""
    return "total" if all(row.latency_ms.total for row in rows) else "engine"


def _all_but_seed(row: Profile) -> Hashable:
    model, detail = row.manifest.model, row.accuracy_detail
    recipe = model.recipe and model.recipe.model_copy(update={"seed": 0})
    return (
        (recipe, model.trained_on, model.batch, model.preprocessing, model.postprocessing),
        (row.label, row.runtime, row.precision, row.screening, row.ruled_out is None),
        (row.device, row.host, row.gpu, row.protocol.model_copy(update={"started": None})),
        (row.accuracy is None, detail and detail.truth),
    )


def _map_of(row: Profile) -> float:
    return row.accuracy.map if row.accuracy else 0.0


def _margin(draws: NDArray[np.float64]) -> float:
    # Resampling shifts mAP where classes are rare, so only the draws' spread is used.
    return NORMAL * float(draws.std())
