"""`report`: saved profiles, side by side."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from edgedet.catalog import PARTS, PRECISIONS
from edgedet.datasets.dataset import Split
from edgedet.errors import InputError, require_one_of
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.record import Profile
from edgedet.presets import PRESETS
from edgedet.progress import Progress, silent, track
from edgedet.records import Record
from edgedet.reporting.budget import Budget
from edgedet.reporting.page import MARK, page
from edgedet.reporting.plot import CREATOR, IMAGE_FORMATS
from edgedet.reporting.plot import plot as draw_plot
from edgedet.reporting.table import model_name, row_notes, tabulate
from edgedet.storage import UNFINISHED, PathLike, new_file

PAGE, PLOT = "report.html", "plot.png"

# Rows that differ in one of these are not a fair contest.
_SHOULD_AGREE: dict[str, Callable[[Profile], object]] = {
    "devices": lambda row: row.device,
    "images": lambda row: row.protocol.images.hashes,
    "score thresholds": lambda row: row.protocol.score_threshold,
}


class Report(Record):
    rows: list[Profile]
    recommendation: Profile | None
    report: Path
    plot: Path | None
    notes: list[str]


def report(
    profiles: PathLike | Sequence[PathLike],
    *,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    progress: Progress = silent,
) -> Report:
    """Gather profiles, or folders of them, into a page. `plot` also saves the plot as an image."""
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is a web page, so {out} should end in .html. For an image, add --plot."
        )
    sources = [profiles] if isinstance(profiles, str | os.PathLike) else profiles
    files = {path.resolve(): path for source in sources for path in _profile_files(Path(source))}
    if not files:
        raise InputError(f"There are no profiles to report on. {Profile.remedy}")
    rows = map(Profile.read, track(list(files.values()), "Reading profiles", progress))
    studies = (Path(source, STUDY_INDEX) for source in sources)
    notes = [note for path in studies if path.is_file() for note in StudyManifest.read(path).notes]
    return write_report(sorted(rows, key=_catalog_order), out, plot, notes)


def write_report(
    rows: Sequence[Profile], out: PathLike | None, plot: PathLike | None, notes: Iterable[str] = ()
) -> Report:
    best, notes = recommend(rows), [*notes, *_caveats(rows)]
    with ExitStack() as results:
        default = Path("reports", "report.html")
        html = results.enter_context(new_file(out, default, _holds(MARK.encode())))
        html.path.write_bytes(page(rows, best, notes))
        if plot is not None:
            kind = require_one_of("plot format", Path(plot).suffix[1:].lower(), IMAGE_FORMATS)
            image = results.enter_context(new_file(plot, Path(plot), _holds(CREATOR.encode())))
            image.path.write_bytes(draw_plot(rows, tabulate(rows), best, kind))
    return Report(
        rows=list(rows),
        recommendation=best,
        report=html.destination,
        plot=None if plot is None else Path(plot),
        notes=notes,
    )


def save_study_report(
    folder: Path, rows: Sequence[Profile], notes: Sequence[str], budget: Budget, split: Split | None
) -> None:
    """`split` holds the images that the rows were scored on."""
    write_report(rows, folder / PAGE, folder / PLOT, notes)


def study_report(
    folder: Path, rows: Sequence[Profile], notes: Sequence[str], budget: Budget
) -> Report:
    """The record of what `save_study_report` wrote."""
    return Report(
        rows=list(rows),
        recommendation=recommend(rows),
        report=folder / PAGE,
        plot=folder / PLOT,
        notes=[*notes, *_caveats(rows)],
    )


def recommend(rows: Sequence[Profile]) -> Profile | None:
    """The row with the best mAP; of equals, the faster."""
    ranked = [
        (-row.accuracy.map, row.latency_ms.engine.p50, index)
        for index, row in enumerate(rows)
        if row.accuracy is not None
    ]
    return rows[min(ranked)[-1]] if ranked else None


def _caveats(rows: Sequence[Profile]) -> Iterator[str]:
    for things, trait in _SHOULD_AGREE.items():
        if len(set(map(trait, rows))) > 1:
            yield f"These rows were measured with different {things}, so they do not compare."
    if len({row.protocol.started for row in rows}) > 1:
        yield "These rows were not timed together, so their gaps may partly be the machine's drift."
    yield from row_notes(tabulate(rows), rows)


def _catalog_order(row: Profile) -> tuple[object, ...]:
    recipe, engine = row.manifest.model.recipe, (row.runtime, PRECISIONS.index(row.precision))
    if recipe is None:  # Imported graphs come last.
        return 1, model_name(row), *engine
    orders: dict[str, list[str | None]] = {"preset": [None, *PRESETS]}
    orders |= {kind: [*shelf.parts] for kind, shelf in PARTS.items()}
    places = (
        names.index(getattr(recipe, kind))
        for kind, names in orders.items()
        if kind in (row.varied or orders)
    )
    return 0, tuple(places), recipe.backbone, recipe.size, *engine


def _profile_files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    found = [path for path in sorted(source.rglob("*.json")) if _may_be_profile(path)]
    if not found:
        raise InputError(f"{source} holds no profiles. {Profile.remedy}")
    return found


def _may_be_profile(path: Path) -> bool:
    """Other JSON is passed over. A file that is cut off is not, so that no row goes missing."""
    if path.name.startswith(".") or path.parent.name.endswith(UNFINISHED):
        return False
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        return True
    return isinstance(fields, dict) and fields.get("format") == Profile.format_name()


def _holds(mark: bytes) -> Callable[[Path], bool]:
    return lambda path: mark in path.read_bytes()
