"""95% intervals from timed rounds. Calls within a round are alike, so only rounds count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rounds = Sequence[NDArray[np.float64]]

# Student's t at 97.5%, from one degree of freedom up. The last one errs on the wide side for more.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)
NORMAL = 1.96
_SHORTEST_MS = 1e-6  # A span that a clock reads as zero has no logarithm.


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def student(freedom: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return _T[min(freedom, len(_T)) - 1]


def percentile_interval(rounds: Rounds, percentile: float) -> Interval:
    """Around the percentile of all calls: the wider of what rounds and the count of calls allow."""
    calls, share = np.concatenate(rounds), percentile / 100
    # Rounds can agree on a tail that none of them saw enough of. This is its rank's own error.
    slack = NORMAL * math.sqrt(share * (1 - share) / len(calls))
    low, value, high = np.quantile(calls, np.clip([share - slack, share, share + slack], 0, 1))
    logs = _logs(rounds, percentile)
    factor = math.exp(_half_width(logs))
    # Spikes in a few rounds widen the factor, but cannot put the tail below every round's own.
    lower = max(value / factor, math.exp(logs.min()))
    return Interval(float(value), float(min(low, lower)), float(max(high, value * factor)))


def paired_ratio(a: Rounds, b: Rounds, percentile: float) -> Interval:
    """Of rounds that ran side by side, so that what slowed both cancels."""
    differences = _logs(a, percentile) - _logs(b, percentile)
    return _around(differences.mean(), _half_width(differences))


def unpaired_ratio(a: Rounds, b: Rounds, percentile: float) -> Interval:
    logs = _logs(a, percentile), _logs(b, percentile)
    return _around(logs[0].mean() - logs[1].mean(), math.hypot(*map(_half_width, logs)))


def _logs(rounds: Rounds, percentile: float) -> NDArray[np.float64]:
    """Noise scales a time, so it is even on a log scale."""
    return np.log([max(np.percentile(calls, percentile), _SHORTEST_MS) for calls in rounds])


def _half_width(values: NDArray[np.float64]) -> float:
    count = len(values)
    return student(count - 1) * float(values.std(ddof=1)) / math.sqrt(count)


def _around(log_value: float, half_width: float) -> Interval:
    return Interval(*(math.exp(log_value + side * half_width) for side in (0, -1, 1)))
