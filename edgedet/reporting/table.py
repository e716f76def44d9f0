"""The cells that the terminal, the page and the Markdown share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rich.cells import cell_len

from edgedet.escaping import printable
from edgedet.measure.noise import Interval
from edgedet.measure.record import Percentiles, Profile
from edgedet.reporting.budget import NO_BUDGET
from edgedet.reporting.decision import Decision, Standing, Status
from edgedet.reporting.names import Names, name_rows
from edgedet.reporting.text import MISSING
from edgedet.reporting.verdict import decide

NOTED = "*"
STATUS_WORDS: dict[Status, str] = {
    "recommended": "ship",
    "shortlisted": "train",
    "fastest": "fastest",
    "tie": "tie",
    "less-accurate": "lower mAP",
    "slower": "slower",
    "over-budget": "over budget",
    "slower-than-float": "slow INT8",
    "ruled-out": "ruled out",
    "unranked": "unranked",
}
_GAP = 2  # between a terminal's columns


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    # A narrow terminal does without the lowest first. It never does without those that have none.
    worth: int | None = None

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.heading, *self.cells]))


@dataclass(frozen=True)
class Table:
    """A line for each standing: the cells that name it, and then its figures."""

    names: Names
    figures: list[Column]
    # Whether each line has a note that not all lines have.
    noted: list[bool]

    def name(self, index: int) -> str:
        return self.names.name(index)

    def design(self, index: int) -> str:
        return self.names.design(index)

    @property
    def name_columns(self) -> int:
        return len(self.names.columns)

    @property
    def headings(self) -> list[str]:
        return [*self.names.columns, *(each.heading for each in self.figures)]

    @property
    def rows(self) -> list[list[str]]:
        columns = (*self.names.columns.values(), *(each.cells for each in self.figures))
        return [list(cells) for cells in zip(*columns, strict=True)]

    @property
    def marked_rows(self) -> list[list[str]]:
        return [
            [first + NOTED * is_noted, *rest]
            for (first, *rest), is_noted in zip(self.rows, self.noted, strict=True)
        ]

    @property
    def width(self) -> int:
        names = (Column(*each) for each in self.names.columns.items())
        return sum(each.width + _GAP for each in (*names, *self.figures)) - _GAP + any(self.noted)

    def within(self, width: int) -> "Table":
        """Without as few figures as lets it fit. Failing that, names become one column, to wrap."""
        table = self
        for spare in sorted(
            (each for each in self.figures if each.worth), key=lambda x: x.worth or 0
        ):
            if table.width > width:
                table = replace(
                    table, figures=[each for each in table.figures if each is not spare]
                )
        if table.width <= width:
            return table
        return replace(table, names=Names({"Row": [*map(self.name, range(len(self.noted)))]}))


def tabulate(rows: Sequence[Profile], decision: Decision | None = None) -> Table:
    decision = decision or decide(rows, NO_BUDGET)
    standings = decision.standings
    shown = [rows[each.row] for each in standings]
    has_totals = any(row.latency_ms.total for row in shown)
    # Beside whole pipelines, an untrained engine's time must not pass for one.
    timed = [
        each if rows[each.row].latency_ms.total or not has_totals else None for each in standings
    ]
    is_screening = all(row.screening for row in shown if row.accuracy)
    engine = [row.latency_ms.engine.p50 for row in shown]

    figures = [
        _column("Screening mAP" if is_screening else "mAP", [each.map for each in standings], 3),
        _column("±", [each.map_margin for each in standings], 3, worth=9),
        _column("Seed SD", [each.seed_spread for each in standings], 3, worth=7),
        _column("AP50", [_mean_ap50(rows, each) for each in standings], 3, worth=3),
        _column(
            "Total ms" if has_totals else "Engine ms",
            [each.median_ms.value if each else None for each in timed],
        ),
        _column("±", [_half_width(each.median_ms) if each else None for each in timed], worth=6),
        _column(
            f"{decision.budget.tail} ms", [each.tail_ms.value if each else None for each in timed]
        ),
        _column("Engine ms", engine * has_totals, worth=5),
        _column("GPU ms", [_median(row.latency_ms.compute) for row in shown], worth=4),
        _column("Params M", [row.manifest.model.parameters / 1e6 for row in shown], worth=2),
        _column("GMACs", [row.manifest.multiply_adds / 1e9 for row in shown], worth=1),
        Column("Verdict", [STATUS_WORDS[each.status] for each in standings], worth=8),
    ]
    notes = _notes_of(rows, standings)
    shared = set.intersection(*map(set, notes))
    return Table(
        names=name_rows(shown),
        figures=[each for each in figures if set(each.cells) - {MISSING}],
        noted=[not shared.issuperset(each) for each in notes],
    )


def row_notes(table: Table, rows: Sequence[Profile], standings: Sequence[Standing]) -> list[str]:
    """Each note once, under the name of the design or row that it is about, unless it is of all."""
    lines, notes = [], _notes_of(rows, standings)
    designs = [*map(table.design, range(len(notes)))]
    for index, own in enumerate(notes):
        alike = [
            each for each, design in zip(notes, designs, strict=True) if design == designs[index]
        ]
        for note in own:
            if all(note in each for each in notes):
                lines.append(note)
            else:
                is_of_design = all(note in each for each in alike)
                lines.append(f"{designs[index] if is_of_design else table.name(index)}: {note}")
    return list(dict.fromkeys(lines))


def _notes_of(rows: Sequence[Profile], standings: Sequence[Standing]) -> list[list[str]]:
    return [[printable(note) for at in each.rows for note in rows[at].notes] for each in standings]


def _column(
    heading: str, values: Sequence[float | None], digits: int = 2, worth: int | None = None
) -> Column:
    return Column(heading, [MISSING if x is None else f"{x:.{digits}f}" for x in values], worth)


def _mean_ap50(rows: Sequence[Profile], standing: Standing) -> float | None:
    scores = [scored.map50 for at in standing.rows if (scored := rows[at].accuracy)]
    return fmean(scores) if scores else None


def _half_width(interval: Interval) -> float:
    return max(interval.high - interval.value, interval.value - interval.low)


def _median(timed: Percentiles | None) -> float | None:
    return timed.p50 if timed else None
