from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from edgedet.measure import noise
from edgedet.measure.intervals import paired_ratio, percentile_interval, unpaired_ratio
from edgedet.measure.record import Latency, Percentiles, Profile
from tests.support import ROOT

SAVED = ROOT / "tests/samples/aquarium-profile.json"


def noisy_rounds(rng, median, moods=1.0, rounds=5, calls=80):
    """Each load of an engine differs by 1%, and each call by 5%."""
    levels = median * moods * rng.lognormal(0, 0.01, rounds)
    return list(levels[:, None] * rng.lognormal(0, 0.05, (rounds, calls)))


def timed(rounds, later=0):
    saved = Profile.read(SAVED)
    started = saved.protocol.started + timedelta(later)
    protocol = saved.protocol.model_copy(update={"started": started})
    latency = Latency(engine=Percentiles.of(np.concatenate(rounds)))
    changes = {"timings_ms": {"engine": rounds}, "latency_ms": latency, "protocol": protocol}
    return saved.model_copy(update=changes)


@pytest.mark.parametrize("count", range(2, 14))
def test_a_paired_interval_is_scipys(count):
    rng = np.random.default_rng(count)
    a, b = (noisy_rounds(rng, median, rounds=count) for median in (3, 4))
    test = stats.ttest_rel(*(np.log(np.median(each, axis=1)) for each in (a, b)))
    found = paired_ratio(a, b, 50)
    assert (found.low, found.high) == pytest.approx(np.exp(test.confidence_interval()), rel=1e-4)


@pytest.mark.parametrize("percentile", [50, 90, 99])
def test_intervals_cover_the_truth(percentile):
    rng = np.random.default_rng(0)
    truth = 7 * stats.lognorm(np.hypot(0.01, 0.05)).ppf(percentile / 100)
    found = [percentile_interval(noisy_rounds(rng, 7), percentile) for _ in range(200)]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.93
    assert np.median([each.high / each.low for each in found]) < 1.08


def test_pairing_cancels_the_machines_moods_and_only_applies_to_one_run():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(40):
        moods = rng.lognormal(0, 0.3, 5)
        a, twin, slower = (noisy_rounds(rng, median, moods) for median in (5, 5, 5.5))
        pairs = [(a, twin), (twin, a), (slower, a), (a, slower)]
        verdicts.append([noise.is_faster(timed(x), timed(y), "engine") for x, y in pairs])
    assert np.sum(verdicts, axis=0).tolist() == [0, 0, 0, 40]
    assert noise.ratio(timed(a), timed(slower, later=1), "engine") == unpaired_ratio(a, slower, 50)
    assert not noise.is_faster(timed(a), timed(slower, later=1), "engine")


def test_an_interval_is_around_the_stored_percentile():
    saved = Profile.read(SAVED)
    found = noise.latency(saved, "total", 99)
    assert found.low < found.value == pytest.approx(saved.latency_ms.total.p99)
    assert found.high > found.value
