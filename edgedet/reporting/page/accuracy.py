"""The page's views of accuracy: by size and class, and on pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from edgedet.accuracy.assessment import Box
from edgedet.measure.record import Profile
from edgedet.reporting.decision import Standing
from edgedet.reporting.findings import Findings
from edgedet.reporting.pictures import Picture

# With many classes, only the rows of most merit get a column.
MOST_CELLS = 8000
MOST_SHOWN_ROWS = 6
_SIZES = {"small": "under 32²", "medium": "32² to 96²", "large": "over 96²"}


@dataclass(frozen=True)
class Line:
    name: str
    remark: str
    scores: list[float | None]


@dataclass(frozen=True)
class Breakdown:
    """AP, as the mean over each column's seeds."""

    columns: list[Standing]
    left_out: int
    sizes: list[Line]
    classes: list[Line]


@dataclass(frozen=True)
class Overlay:
    """One row's boxes, or the labels, for each picture."""

    name: str
    threshold: float | None
    boxes: dict[str, list[Box]]


def breakdown(findings: Findings) -> Breakdown | None:
    scored = [each for each in findings.decision.by_merit if each.map is not None]
    if not scored:
        return None
    details = [row.accuracy_detail for row in findings.rows if row.accuracy_detail]
    objects = {name: each.objects for detail in details for name, each in detail.classes.items()}
    columns = scored[: max(1, MOST_CELLS // max(1, len(objects)))]

    def line(name: str, remark: str, is_class: bool) -> Line:
        by_seed = ([_ap(findings.rows[at], name, is_class) for at in each.rows] for each in columns)
        known = ([score for score in scores if score is not None] for scores in by_seed)
        return Line(name, remark, [fmean(scores) if scores else None for scores in known])

    return Breakdown(
        columns=columns,
        left_out=len(scored) - len(columns),
        sizes=[line(name, f"{area} px", False) for name, area in _SIZES.items()],
        classes=[line(name, f"{count:,}", True) for name, count in Counter(objects).most_common()],
    )


def overlays(findings: Findings, pictures: Mapping[str, Picture]) -> list[Overlay]:
    """Of the pictures that the row of most merit has detections for, with the labels last."""
    shown: list[Overlay] = []
    keys: Sequence[str] = ()
    for each in findings.decision.by_merit:
        row = findings.rows[each.row]
        examples = row.accuracy_detail.examples if row.accuracy_detail else {}
        keys = keys or [key for key in examples if key in pictures]
        if keys and set(keys) <= examples.keys() and len(shown) < MOST_SHOWN_ROWS:
            threshold = row.best_f1.threshold if row.best_f1 else None
            shown.append(Overlay(each.name, threshold, {key: examples[key] for key in keys}))
    return shown and [*shown, Overlay("Labels", None, {key: pictures[key].labels for key in keys})]


def _ap(row: Profile, name: str, is_class: bool) -> float | None:
    if not is_class:
        return getattr(row.accuracy, name)
    scored = row.accuracy_detail.classes.get(name) if row.accuracy_detail else None
    return scored.ap if scored else None
