"""How sure a profile's latency is, and whether one engine is faster than another.

`stage` is "total" or "engine". An untrained engine has only "engine".
"""

from edgedet.measure.intervals import Interval as Interval
from edgedet.measure.intervals import paired_ratio, percentile_interval, unpaired_ratio
from edgedet.measure.record import Profile

# One tie in twenty falls outside its 95% interval, but not by this much as well.
SMALLEST_GAP = 0.02


def latency(profile: Profile, stage: str, percentile: float = 50) -> Interval:
    """In milliseconds, with its 95% interval."""
    return percentile_interval(profile.rounds(stage), percentile)


def ratio(a: Profile, b: Profile, stage: str, percentile: float = 50) -> Interval:
    """The time of `a` over that of `b`. It is averaged over rounds, not taken from pooled calls."""
    compare = paired_ratio if were_timed_together(a, b) else unpaired_ratio
    return compare(a.rounds(stage), b.rounds(stage), percentile)


def is_faster(a: Profile, b: Profile, stage: str) -> bool:
    """By its median, and beyond noise. Where neither is faster than the other, they tie."""
    return ratio(a, b, stage).high < 1 / (1 + SMALLEST_GAP)


def were_timed_together(a: Profile, b: Profile) -> bool:
    return (a.protocol.started, a.host) == (b.protocol.started, b.host)
