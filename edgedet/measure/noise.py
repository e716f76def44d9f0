"""How sure a profile's latency is, and whether one engine is faster than another.

`stage` is "total" or "engine". An untrained engine has only "engine".
"""

import numpy as np

from edgedet.measure.intervals import Interval as Interval
from edgedet.measure.intervals import Rounds, paired_ratio, percentile_interval, unpaired_ratio
from edgedet.measure.record import Profile

# One tie in twenty falls outside its 95% interval, but not by this much as well.
SMALLEST_GAP = 0.02


def latency(profile: Profile, stage: str, percentile: float = 50) -> Interval:
    """In milliseconds, with its 95% interval."""
    measured = percentile_interval(profile.rounds(stage), percentile)
    stated = getattr(getattr(profile.latency_ms, stage), f"p{percentile:g}", None)
    if stated is None or not measured.value:
        return measured
    # The summary is what scripts read, so a verdict must agree with it even if it was edited.
    return Interval(stated, *(x * (stated / measured.value) for x in (measured.low, measured.high)))


def ratio(a: Profile, b: Profile, stage: str, percentile: float = 50) -> Interval:
    """The time of `a` over that of `b`. It is averaged over rounds, not taken from pooled calls."""
    compare = paired_ratio if were_timed_together(a, b) else unpaired_ratio
    return compare(_as_stated(a, stage), _as_stated(b, stage), percentile)


def is_faster(a: Profile, b: Profile, stage: str) -> bool:
    """By its median, and beyond noise. Where neither is faster than the other, they tie."""
    return ratio(a, b, stage).high < 1 / (1 + SMALLEST_GAP)


def _as_stated(profile: Profile, stage: str) -> Rounds:
    rounds = profile.rounds(stage)
    median = float(np.median(np.concatenate(rounds)))
    scale = getattr(profile.latency_ms, stage).p50 / median if median else 0
    return [calls * scale for calls in rounds]


def were_timed_together(a: Profile, b: Profile) -> bool:
    return (a.protocol.started, a.host) == (b.protocol.started, b.host)
