"""The latency that a detector may take."""

import math

from edgedet.defaults import PERCENTILE
from edgedet.errors import InputError
from edgedet.records import Record


class Budget(Record):
    """`percentile` of the end-to-end time must be at most `ms`. With no `ms`, anything fits."""

    ms: float | None
    percentile: float

    @classmethod
    def of(cls, ms: float | None, percentile: float) -> "Budget":
        if ms is not None and not 0 < ms < math.inf:
            raise InputError(f"--budget-ms is a time over 0, such as 10, and not {ms:g}.")
        if not 50 <= percentile <= 100:
            raise InputError(f"--percentile is from 50 to 100, such as 99, and not {percentile:g}.")
        return cls(ms=ms, percentile=percentile)

    @property
    def tail(self) -> str:
        return f"p{self.percentile:g}"

    def excess(self, ms: float) -> float:
        """By how much a time is over. It is 0 for one that fits."""
        return 0.0 if self.ms is None else max(0.0, ms - self.ms)


NO_BUDGET = Budget(ms=None, percentile=PERCENTILE)
