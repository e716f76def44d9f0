"""Latency against mAP, laid out once for both the page and the image.

Places are shares of the plot's width and height, from its bottom left.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise, product

from rich.cells import cell_len

from edgedet.reporting.budget import Budget
from edgedet.reporting.decision import Standing
from edgedet.reporting.findings import Findings
from edgedet.reporting.scale import Scale
from edgedet.reporting.text import shortened

# These show on both white and black.
COLOURS = (
    *("#3b7dd8", "#e8772e", "#1fa187", "#d1569b", "#8e6bd8"),
    *("#c29b00", "#3fb2d6", "#a5693f", "#d64545", "#848b96"),
)
LONGEST_LABEL = 36
# With more points than this, only those that the answer turns on are labelled.
MOST_LABELLED = 16
# A budget further off than this many times the slowest row would only squash the plot.
FURTHEST_BUDGET = 3
# In pixels.
_LETTER, _LINE, _MARKER = 6.6, 14, 7

Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class Point:
    standing: Standing
    precision: str
    colour: str
    # Each is the interval's low end, the value and the high end.
    x: tuple[float, ...]
    y: tuple[float, ...]

    @property
    def is_chosen(self) -> bool:
        return self.standing.status in ("recommended", "shortlisted")

    @property
    def is_out(self) -> bool:
        return self.standing.status in ("over-budget", "slower-than-float")


@dataclass(frozen=True)
class Label:
    """Its middle is at `y`, and its start or its end at `x`."""

    text: str
    x: float
    y: float
    runs_right: bool
    is_chosen: bool


@dataclass(frozen=True)
class Chart:
    x: Scale
    y: Scale
    x_title: str
    y_title: str
    points: list[Point]  # by merit
    colours: dict[str, str]
    budget: float | None

    @classmethod
    def of(cls, findings: Findings) -> "Chart | None":
        """None where nothing was scored. With a budget, times are at its percentile."""
        budget = findings.decision.budget
        scored = [each for each in findings.decision.by_merit if each.map is not None]
        if not scored:
            return None
        # Screening scores lower, so beside full training it would look like a worse design.
        is_screening = all(findings.rows[each.row].screening for each in scored)
        scored = [each for each in scored if findings.rows[each.row].screening == is_screening]
        times = [each.median_ms if budget.ms is None else each.tail_ms for each in scored]
        maps = [
            [(each.map or 0) + side * (each.map_margin or 0) for side in (-1, 0, 1)]
            for each in scored
        ]
        x, limit = time_axis([each.value for each in times], budget)
        y = Scale.of_scores([score for scores in maps for score in scores])
        colours, group_of = colour_groups(findings, scored)
        points = [
            Point(
                standing=each,
                precision=findings.rows[each.row].precision,
                colour=colours[group_of[each.row]],
                x=(x.at(time.low), x.at(time.value), x.at(time.high)),
                y=tuple(map(y.at, scores)),
            )
            for each, time, scores in zip(scored, times, maps, strict=True)
        ]
        statistic = "Median" if budget.ms is None else budget.tail
        return cls(
            x=x,
            y=y,
            x_title=f"{statistic} latency, image to boxes (ms{', log scale' * x.is_log})",
            y_title="Screening mAP" if is_screening else "mAP",
            points=points,
            colours=colours if len(colours) <= len(COLOURS) else {},
            budget=limit,
        )

    @property
    def precisions(self) -> list[str]:
        return sorted({each.precision for each in self.points})

    @property
    def front(self) -> list[tuple[float, float]]:
        """A staircase: the best mAP to be had within each time."""
        steps = sorted((each.x[1], each.y[1]) for each in self.points if each.standing.on_front)
        if not steps:
            return []
        return [
            corner
            for (x, y), (next_x, _) in pairwise([*steps, (1, 0)])
            for corner in ((x, y), (next_x, y))
        ]

    def labels(
        self, width: float, height: float, spell: Callable[[str], str] = str
    ) -> Iterator[Label]:
        """For a plot of so many pixels, by merit. One that finds no clear place is left out."""
        centres = [(each.x[1] * width, each.y[1] * height) for each in self.points]
        taken = [(x - _MARKER, y - _MARKER, x + _MARKER, y + _MARKER) for x, y in centres]
        for point, (x, y) in zip(self.points, centres, strict=True):
            if len(centres) > MOST_LABELLED and not (point.is_chosen or point.standing.on_front):
                continue
            text = shortened(spell(point.standing.name), LONGEST_LABEL)
            length, gap = _LETTER * cell_len(text), _MARKER + 1 + 7 * point.is_chosen
            for rise, side in product((_LINE - 4, 4 - _LINE, 0, _LINE + 2, -_LINE - 2), (-1, 1)):
                left, right = sorted((x + side * gap, x + side * (gap + length)))
                box = left, y + rise - _LINE / 2, right, y + rise + _LINE / 2
                is_inside = min(box) >= 0 and right <= width and box[3] <= height
                if is_inside and not any(_overlap(box, each) for each in taken):
                    taken.append(box)
                    place = (x + side * gap) / width, (y + rise) / height
                    yield Label(text, *place, side > 0, point.is_chosen)
                    break


def time_axis(times: Sequence[float], budget: Budget) -> tuple[Scale, float | None]:
    """With the budget's place on it, if it is near enough to show."""
    if budget.ms is None or budget.ms > FURTHEST_BUDGET * max(times):
        return Scale.of_times(times), None
    scale = Scale.of_times([*times, budget.ms])
    return scale, scale.at(budget.ms)


def colour_groups(
    findings: Findings, shown: Sequence[Standing]
) -> tuple[dict[str, str], dict[int, str]]:
    """Each group's colour, and each row's group: its design or, with too many, its first name."""
    table, rows = findings.table, {each.row for each in shown}
    lines = {
        each.row: at for at, each in enumerate(findings.decision.standings) if each.row in rows
    }
    groups = {row: table.design(at) for row, at in lines.items()}
    if len(set(groups.values())) > len(COLOURS):
        cells = table.rows
        groups = {row: cells[at][0] for row, at in lines.items()}
    return dict(zip(dict.fromkeys(groups.values()), cycle(COLOURS), strict=False)), groups


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
