"""All that a report says, before it takes a form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from edgedet.escaping import printable
from edgedet.measure.record import Profile
from edgedet.reporting.budget import Budget
from edgedet.reporting.conditions import conditions
from edgedet.reporting.decision import Decision
from edgedet.reporting.table import Table, row_notes, tabulate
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
