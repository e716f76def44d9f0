"""Timing two sides in interleaved rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter, sleep

# Long enough for the other side's threads to stop spinning.
PAUSE_SECONDS = 0.25

# It takes one turn, and gives the seconds that count.
Turn = Callable[[], float]


@dataclass(frozen=True)
class Race:
    """Each side's seconds, round by round."""

    ours: Sequence[float]
    theirs: Sequence[float]

    @classmethod
    def run(cls, ours: Turn, theirs: Turn, rounds: int) -> "Race":
        """The sides take turns to go first."""
        seconds = {ours: [], theirs: []}
        for number in range(rounds):
            for turn in (theirs, ours) if number % 2 else (ours, theirs):
                sleep(PAUSE_SECONDS)
                seconds[turn].append(turn())
        return cls(seconds[ours], seconds[theirs])

    @property
    def ratios(self) -> list[float]:
        """How many times as fast ours was. What slowed a whole round cancels."""
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def line(self, title: str, spell: Callable[[float], str]) -> str:
        ratios, ours, theirs = self.ratios, median(self.ours), median(self.theirs)
        return (
            f"{title}: {median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f} in "
            f"{len(ratios)} rounds), {spell(ours)} against {spell(theirs)}"
        )


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


def boxes_line(threshold: float, ours: float, theirs: float) -> str:
    return f"  At threshold {threshold:.2g}: {ours:.1f} boxes an image against {theirs:.1f}"


def in_ms(seconds: float) -> str:
    return f"{1e3 * seconds:.2f} ms"


def in_seconds(seconds: float) -> str:
    return f"{seconds:.2f} s"
