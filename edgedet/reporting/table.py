"""The words and cells that the terminal, the plot and the page share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgedet.measure.record import Profile
from edgedet.recipe import size_label

MISSING = "–"

# A row is always named by its neck and precision, and by these where rows differ in them.
_TRAITS: dict[str, Callable[[Profile], object]] = {
    "Backbone": lambda row: row.manifest.model.recipe.backbone.partition(".")[0],
    "Head": lambda row: row.manifest.model.recipe.head,
    "Width": lambda row: row.manifest.model.recipe.width,
    "Size": lambda row: size_label(row.manifest.model.preprocessing.size),
    "Batch": lambda row: row.manifest.model.batch,
    "Runtime": lambda row: row.runtime,
    "Threads": lambda row: row.protocol.threads,
}


@dataclass(frozen=True)
class Table:
    """Text cells. The first `name_columns` name a row; the rest are figures."""

    headings: list[str]
    name_columns: int
    rows: list[list[str]]

    def name(self, index: int) -> str:
        return " ".join(self.rows[index][: self.name_columns])


def tabulate(rows: Sequence[Profile]) -> Table:
    names = {
        "Neck": [row.neck for row in rows],
        **{
            heading: cells
            for heading, trait in _TRAITS.items()
            if len(set(cells := [str(trait(row)) for row in rows])) > 1
        },
        "Precision": [row.precision for row in rows],
    }
    if max(Counter(zip(*names.values(), strict=True)).values()) > 1:
        names["Engine"] = [row.engine.name for row in rows]

    scores, totals = [row.accuracy for row in rows], [row.latency_ms.total for row in rows]
    figures = {
        "mAP": _cells([each.map if each else None for each in scores], 3),
        "AP50": _cells([each.map50 if each else None for each in scores], 3),
        "Total ms": _cells([each.p50 if each else None for each in totals], 2),
        "p99 ms": _cells([each.p99 if each else None for each in totals], 2),
        "Engine ms": _cells([row.latency_ms.engine.p50 for row in rows], 2),
        "Params M": _cells([row.manifest.model.parameters / 1e6 for row in rows], 2),
    }
    columns = names | {
        heading: cells for heading, cells in figures.items() if set(cells) != {MISSING}
    }
    return Table(
        list(columns), len(names), [list(cells) for cells in zip(*columns.values(), strict=True)]
    )


def conditions(rows: Sequence[Profile]) -> dict[str, str]:
    """What the figures depend on. Where rows differ, every value is listed."""
    facts: dict[str, Callable[[Profile], str]] = {
        "Device": lambda row: f"{row.device}, {row.protocol.threads} threads",
        "Runtime": lambda row: f"{row.runtime} {row.protocol.runtime_version}",
        "Detector": _detector,
        "Input": _input,
        "Training": _training,
        "Images": _images,
    }
    return {name: "; ".join(dict.fromkeys(map(fact, rows))) for name, fact in facts.items()}


def verdict(table: Table, rows: Sequence[Profile], best: Profile | None) -> str:
    if best is None or best.accuracy is None or best.latency_ms.total is None:
        return "No mAP was measured, so nothing is recommended. Give a dataset to score on."
    return (
        f"Best mAP: {table.name(rows.index(best))}, with {best.accuracy.map:.3f} "
        f"at {best.latency_ms.total.p50:.2f} ms."
    )


def _cells(values: Sequence[float | None], digits: int) -> list[str]:
    return [MISSING if value is None else f"{value:.{digits}f}" for value in values]


def _detector(row: Profile) -> str:
    model = row.manifest.model
    return (
        f"{model.recipe.backbone.partition('.')[0]}, {model.recipe.head} head, "
        f"width {model.recipe.width}, {len(model.classes)} classes"
    )


def _input(row: Profile) -> str:
    width, height = row.manifest.model.preprocessing.size
    return f"{width}×{height}, batch {row.manifest.model.batch}"


def _training(row: Profile) -> str:
    recipe, images = row.manifest.model.recipe, row.manifest.model.trained_on
    if images is None:
        return "none (random weights)"
    start = "pretrained backbone" if recipe.pretrained else "from scratch"
    return (
        f"{recipe.steps} steps of {recipe.batch} on {images.dataset}, {start}, seed {recipe.seed}"
    )


def _images(row: Profile) -> str:
    protocol, images = row.protocol, row.protocol.images
    source = "generated" if protocol.images_are_stand_ins else f"{images.dataset} {images.split}"
    return f"{source} ({images.images}), score threshold {protocol.score_threshold:g}"
