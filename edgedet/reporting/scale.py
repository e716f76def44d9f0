"""An axis: values as shares of its length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

# Times that differ by more than this factor get a logarithmic axis.
WIDEST_LINEAR = 8


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def of_times(cls, times: Sequence[float]) -> "Scale":
        least, most = max(min(times), 1e-6), max(times)
        if most > WIDEST_LINEAR * least:
            return cls(least / 1.4, most * 1.3, is_log=True)
        return cls(0, most * 1.12)

    @classmethod
    def of_scores(cls, scores: Sequence[float]) -> "Scale":
        room = max(0.1 * (max(scores) - min(scores)), 0.005)
        return cls(max(0, min(scores) - room), max(scores) + room)

    def at(self, value: float) -> float:
        """What lies beyond an end is put at that end."""
        value = min(max(value, self.low), self.high)
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            steps = (1, 2, 5) if self.high < 300 * self.low else (1,)
            values = [step * 10.0**power for power in powers for step in steps]
        else:
            values = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
        shown = [each for each in values if self.low <= each <= self.high]
        digits = max((len(f"{each:g}".partition(".")[2]) for each in shown), default=0)
        spec = "g" if self.is_log else f".{digits}f"
        return [(self.at(each), format(each, spec)) for each in shown]
