"""Long and paced runs, on a clock that only calls and sleeps move."""

import json
import math
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from edgedet import InputError
from edgedet.cli.app import app
from edgedet.measure import sustained
from edgedet.measure.sustained import Plan, sustain
from edgedet.records import to_json


def simulate(cost, fps=None, seconds=10):
    """`cost` gives a call's milliseconds from the time. Reporting progress is slow."""
    now, starts = 0.0, []

    def wait(seconds):
        nonlocal now
        now += seconds

    def call():
        starts.append(now)
        wait(cost(now) / 1e3)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sustained, "perf_counter", lambda: now)
        patch.setattr(sustained, "sleep", wait)
        plan = Plan.of(fps, seconds)
        return *sustain(call, plan, lambda: None, lambda *_: wait(0.05)), starts


def test_an_engine_that_keeps_up_idles_and_misses_nothing():
    pacing, drift, starts = simulate(lambda _: 4, fps=50)
    assert (pacing.frames, pacing.missed, len(starts)) == (500, 0, 500)
    assert np.median(np.diff(starts)) == pytest.approx(0.02)
    assert pacing.latency_ms.p99 == pytest.approx(4, rel=1e-3)
    assert drift.change.value == pytest.approx(1)


def test_a_stall_makes_its_frame_late_drops_those_it_covers_and_delays_the_next():
    costs = iter([4] * 10 + [78] + [4] * 99)
    pacing, drift, _ = simulate(lambda _: next(costs), fps=50, seconds=1)
    # Frame 10 ends at 278 ms. Frames 11 and 12 are gone, and 13, from 260 ms, ends 2 ms late.
    assert (pacing.frames, pacing.dropped, pacing.missed) == (50, 2, 4)
    assert sum(each.missed for each in drift.windows) == 4


@given(st.lists(st.floats(0.1, 300), min_size=1), st.floats(1, 120))
def test_every_frame_is_either_run_or_dropped(costs, fps):
    feed = cycle(costs)
    pacing, drift, starts = simulate(lambda _: next(feed), fps, seconds=2)
    assert len(starts) == sum(each.calls for each in drift.windows)
    assert len(starts) + pacing.dropped == pacing.frames == round(2 * fps)
    assert pacing.dropped <= pacing.missed <= pacing.frames


def test_a_long_run_shows_slowing_and_has_numpys_percentiles():
    rng, costs = np.random.default_rng(0), []

    def cost(now):
        costs.append(rng.lognormal(0, 0.1) * (10 if now < 30 else 13))
        return costs[-1]

    pacing, drift, _ = simulate(cost, seconds=60)
    assert pacing is None and 1.25 < drift.change.low < 1.3 < drift.change.high < 1.35
    first = drift.windows[0]
    expected = np.percentile(costs[: first.calls], [50, 90, 99], method="inverted_cdf")
    assert [value for _, value in first.latency_ms] == pytest.approx(expected, rel=1e-3)
    assert len(to_json(simulate(lambda _: 500, seconds=3600)[1])) < 1.2 * len(to_json(drift))


def test_a_call_longer_than_the_run_gives_no_verdict():
    _, drift, _ = simulate(lambda _: 5000, seconds=1)
    assert (len(drift.windows), drift.change) == (1, None)


@pytest.mark.parametrize(
    ("fps", "seconds"),
    [(0, 1), (-1, 1), (math.nan, 1), (math.inf, 1), (1, 0), (1, math.nan), (None, 1e9), (0.1, 10)],
)
def test_impossible_runs_are_refused(fps, seconds):
    with pytest.raises(InputError, match="Give "):
        Plan.of(fps, seconds)


def test_the_command_shows_and_saves_both(engine, tmp_path):
    words = ["profile", str(engine), "--fps", "100", "--seconds", "0.2", "--out", "p.json"]
    shown = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    saved = json.loads((tmp_path / "p.json").read_text())
    assert f"{saved['pacing']['missed']} of 20 frames missed their 10 ms" in shown
    assert f"{saved['stages']['neck']['ms']:.3f}" in shown
    assert f"{saved['latency_intervals_ms']['total']['p99']['high']:.3f}" in shown
    assert saved["drift"]["windows"][-1]["ends_at_s"] == pytest.approx(0.2)
