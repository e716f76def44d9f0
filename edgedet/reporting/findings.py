"""All that a report says, before it takes a form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from edgedet.measure.record import Profile
from edgedet.reporting.budget import Budget
from edgedet.reporting.conditions import conditions
from edgedet.reporting.decision import Decision, Standing, Status
from edgedet.reporting.table import Table, row_notes, tabulate
from edgedet.reporting.text import printable
from edgedet.reporting.verdict import decide


@dataclass(frozen=True)
class Findings:
    rows: Sequence[Profile]
    decision: Decision
    table: Table
    notes: list[str]
    conditions: dict[str, str]
    # What repeats it.
    commands: list[str]

    @classmethod
    def of(
        cls, rows: Sequence[Profile], budget: Budget, notes: Iterable[str], commands: Iterable[str]
    ) -> "Findings":
        decision = decide(rows, budget)
        table = tabulate(rows, decision)
        notes = [*map(printable, notes), *row_notes(table, rows, decision.standings)]
        return cls(rows, decision, table, notes, conditions(rows), [*map(printable, commands)])

    @property
    def by_merit(self) -> list[Standing]:
        """The winner first, and the nearest losers before the others."""
        return sorted(
            self.decision.standings,
            key=lambda each: (
                get_args(Status).index(each.status),
                each.over_budget_ms,
                -(each.map or 0),
                each.median_ms.value,
            ),
        )
