"""The answer, as a record."""

from typing import Literal, get_args

from edgedet.measure.noise import Interval
from edgedet.records import Record
from edgedet.reporting.budget import Budget

Outcome = Literal["ship", "shortlist", "nothing-fits", "latency-only", "not-comparable"]
# In order of merit.
Status = Literal[
    "recommended",
    "shortlisted",
    "fastest",
    "tie",
    "less-accurate",
    "slower",
    "over-budget",
    "slower-than-float",
    "ruled-out",
    "unranked",
]


class Standing(Record):
    """How one line of the table fared. Margins are halves of 95% intervals."""

    name: str
    status: Status
    reason: str
    # Places among the report's rows: one for each seed, and the one whose engine and times count.
    rows: list[int]
    row: int
    # The mean over seeds, its margin over images, and the standard deviation between seeds.
    map: float | None
    map_margin: float | None
    seed_spread: float | None
    # How far its mAP is under the best that fits, with that difference's paired margin.
    gap: float | None
    gap_margin: float | None
    # From an image to its boxes, or of the engine alone if it is untrained.
    median_ms: Interval
    tail_ms: Interval
    over_budget_ms: float
    on_front: bool


class Decision(Record):
    outcome: Outcome
    verdict: str
    explanation: str
    budget: Budget
    standings: list[Standing]
    # What keeps the rows from being ranked.
    differences: list[str]
    # What the answer cannot vouch for.
    caveats: list[str]

    @property
    def recommended(self) -> Standing | None:
        return next((each for each in self.standings if each.status == "recommended"), None)

    @property
    def by_merit(self) -> list[Standing]:
        """The winner first, and the nearest losers before the others."""
        return sorted(
            self.standings,
            key=lambda each: (
                get_args(Status).index(each.status),
                each.over_budget_ms,
                -(each.map or 0),
                each.median_ms.value,
            ),
        )
