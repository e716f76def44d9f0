"""The page's views of time: by stage, and call by call."""

from dataclasses import dataclass

import numpy as np

from edgedet.measure.record import Profile
from edgedet.reporting.chart import colour_groups, time_axis
from edgedet.reporting.contenders import widest_stage
from edgedet.reporting.decision import Standing
from edgedet.reporting.findings import Findings
from edgedet.reporting.scale import Scale

BINS = 120


@dataclass(frozen=True)
class StageBar:
    standing: Standing
    row: Profile
    ms: dict[str, float]


@dataclass(frozen=True)
class Histogram:
    standing: Standing
    colour: str
    is_engine_only: bool
    heights: list[float]  # as shares of the highest


@dataclass(frozen=True)
class Distributions:
    scale: Scale
    budget: float | None
    histograms: list[Histogram]


def stage_bars(findings: Findings) -> list[StageBar]:
    shown = [(each, findings.rows[each.row]) for each in findings.decision.standings]
    return [StageBar(each, row, _stage_times(row)) for each, row in shown]


def stage_shares(row: Profile) -> dict[str, dict[str, float]]:
    """How the engine's time divides, beside how its size would suggest."""
    fields = {"Time": "ms", "Multiply-adds": "multiply_adds", "Parameters": "parameters"}
    return {
        title: _shares({stage: getattr(cost, field) for stage, cost in row.stages.items()})
        for title, field in fields.items()
        if row.stages
    }


def distributions(findings: Findings) -> Distributions:
    standings = findings.decision.standings
    rows = [findings.rows[each.row] for each in standings]
    calls = [row.samples(widest_stage([row])) for row in rows]
    ends = [*(each.min() for each in calls), *(each.tail_ms.value for each in standings)]
    scale, budget = time_axis(ends, findings.decision.budget)
    edges = (np.geomspace if scale.is_log else np.linspace)(scale.low, scale.high, BINS + 1)
    colours, group_of = colour_groups(findings, standings)
    histograms = []
    for each, row, times in zip(standings, rows, calls, strict=True):
        counts, _ = np.histogram(times.clip(edges[0], edges[-1]), edges)
        # The root keeps a thin tail in sight.
        heights = np.sqrt(counts / counts.max()).tolist()
        colour = colours[group_of[each.row]]
        histograms.append(Histogram(each, colour, row.latency_ms.total is None, heights))
    return Distributions(scale, budget, histograms)


def _stage_times(row: Profile) -> dict[str, float]:
    """Layers are timed in a pass of their own, so they only divide the engine's median."""
    timed = row.latency_ms
    shares = stage_shares(row).get("Time") or {"engine": 1.0}
    computing = (timed.compute or timed.engine).p50
    times = {
        "preprocess": timed.preprocess and timed.preprocess.p50,
        "copies": max(0, timed.engine.p50 - computing),
        **{stage: share * computing for stage, share in shares.items()},
        "postprocess": timed.postprocess and timed.postprocess.p50,
    }
    return {stage: ms for stage, ms in times.items() if ms}


def _shares(amounts: dict[str, float]) -> dict[str, float]:
    total = sum(amounts.values())
    return {name: amount / total for name, amount in amounts.items() if amount}
