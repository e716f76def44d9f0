"""`report`: the decision from saved profiles, in each of its forms."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from edgedet.datasets.dataset import Split
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import PERCENTILE
from edgedet.errors import InputError, require_one_of
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.record import Profile
from edgedet.progress import Progress, silent
from edgedet.records import Record
from edgedet.reporting import markdown as md
from edgedet.reporting.budget import Budget
from edgedet.reporting.commands import profile_command, report_command
from edgedet.reporting.decision import Decision
from edgedet.reporting.findings import Findings
from edgedet.reporting.page import MARK, page
from edgedet.reporting.pictures import Picture, Pictures, find_pictures
from edgedet.reporting.plot import CREATOR, IMAGE_FORMATS
from edgedet.reporting.plot import plot as draw_plot
from edgedet.reporting.sources import read_profiles, read_studies
from edgedet.reporting.spreadsheet import is_spreadsheet, spreadsheet
from edgedet.storage import PathLike, new_file

PAGE, PLOT, CSV, MARKDOWN = "report.html", "plot.png", "report.csv", "report.md"
PICTURES = "samples.json"

# Where a file goes, how to know an earlier one there, and what it holds.
_Output = tuple[PathLike | None, Callable[[Path], bool], bytes]


class Report(Record):
    rows: list[Profile]
    recommendation: Profile | None
    decision: Decision
    report: Path
    plot: Path | None = None
    csv: Path | None = None
    markdown: Path | None = None
    notes: list[str]


def report(
    profiles: PathLike | Sequence[PathLike],
    *,
    budget_ms: float | None = None,
    percentile: float | None = None,
    data: Data | None = None,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    csv: PathLike | None = None,
    markdown: PathLike | None = None,
    progress: Progress = silent,
) -> Report:
    """Decide among profiles, or folders of them, and write the page.

    A study's own budget and percentile hold unless others are given. `data` has the pictures for
    the page's sample detections. `plot`, `csv` and `markdown` name further files to write.
    """
    _require_suffix(out, "web page", ".html", ".htm", hint=" For an image, add --plot.")
    _require_suffix(csv, "CSV file", ".csv")
    _require_suffix(markdown, "Markdown file", ".md", ".markdown")
    kind = plot and require_one_of("plot format", Path(plot).suffix[1:].lower(), IMAGE_FORMATS)
    sources = [*map(Path, [profiles] if isinstance(profiles, str | os.PathLike) else profiles)]
    studies = read_studies(sources)
    budget = _budget(budget_ms, percentile, studies.values())
    found = read_profiles(sources, progress)
    rows = list(found.values())
    notes = [note for study in studies.values() for note in study.notes]
    commands = [*_making(found, studies), report_command(sources, budget)]
    findings = Findings.of(rows, budget, notes, commands)

    wanted: dict[str, _Output] = {
        "report": (out, _holds(MARK), page(findings, _pictures(rows, studies, data)))
    }
    if kind:
        wanted["plot"] = plot, _holds(CREATOR), draw_plot(findings, kind)
    if csv:
        wanted["csv"] = csv, is_spreadsheet, spreadsheet(findings)
    if markdown:
        wanted["markdown"] = markdown, _opens(md.MARK), md.markdown(findings)
    return _record(findings, _write_all(wanted))


def save_study_report(
    folder: Path, rows: Sequence[Profile], notes: Sequence[str], budget: Budget, split: Split | None
) -> Findings:
    """`split` holds the images that the rows were scored on."""
    command = StudyManifest.read(folder / STUDY_INDEX).command
    findings = Findings.of(
        rows, budget, notes, [command] if command else map(profile_command, rows)
    )
    pictures = find_pictures(rows, [split] if split else [])
    (folder / PICTURES).unlink(missing_ok=True)
    if pictures:
        Pictures(by_hash=pictures).write(folder / PICTURES)
    (folder / PAGE).write_bytes(page(findings, pictures))
    (folder / PLOT).write_bytes(draw_plot(findings, "png"))
    (folder / CSV).write_bytes(spreadsheet(findings))
    (folder / MARKDOWN).write_bytes(md.markdown(findings))
    return findings


def study_report(folder: Path, findings: Findings) -> Report:
    """The record of what `save_study_report` wrote."""
    files = {"report": PAGE, "plot": PLOT, "csv": CSV, "markdown": MARKDOWN}
    paths = {field: folder / name for field, name in files.items()}
    return _record(findings, paths)


def _write_all(outputs: Mapping[str, _Output]) -> dict[str, Path]:
    """If one of them may not be written, none is."""
    drafts = {}
    with ExitStack() as results:
        for field, (path, is_ours, content) in outputs.items():
            default = Path(path or Path("reports", PAGE))
            drafts[field] = results.enter_context(new_file(path, default, is_ours))
            drafts[field].path.write_bytes(content)
    return {field: draft.destination for field, draft in drafts.items()}


def _record(findings: Findings, files: Mapping[str, Path]) -> Report:
    rows, chosen = list(findings.rows), findings.decision.recommended
    fields = {"rows": rows, "recommendation": chosen and rows[chosen.row], "notes": findings.notes}
    return Report.model_validate({**fields, "decision": findings.decision, **files})


def _budget(ms: float | None, percentile: float | None, studies: Iterable[StudyManifest]) -> Budget:
    own = {(each.budget_ms, each.percentile) for each in studies}
    own = {each for each in own if each[0] is not None} or own
    if ms is None and len(own) > 1 and any(own_ms for own_ms, _ in own):
        raise InputError("These studies have different budgets. Choose one with --budget-ms.")
    own_ms, own_percentile = own.pop() if len(own) == 1 else (None, PERCENTILE)
    return Budget.of(
        own_ms if ms is None else ms, own_percentile if percentile is None else percentile
    )


def _making(found: Mapping[Path, Profile], studies: Mapping[Path, StudyManifest]) -> list[str]:
    """The command behind each profile: its study's, or else its own."""
    commands = (
        next((studies[folder].command for folder in file.parents if folder in studies), None)
        or profile_command(row)
        for file, row in found.items()
    )
    return list(dict.fromkeys(commands))


def _pictures(
    rows: Sequence[Profile], studies: Iterable[Path], data: Data | None
) -> dict[str, Picture]:
    if data is None:
        kept = (folder / PICTURES for folder in studies if (folder / PICTURES).is_file())
        return {key: each for file in kept for key, each in Pictures.read(file).by_hash.items()}
    dataset = open_dataset(data)
    splits = sorted(dataset.splits.values(), key=lambda split: len(split.samples))
    pictures = find_pictures(rows, splits)
    if not pictures and any(row.accuracy_detail for row in rows):
        raise InputError(
            f"These profiles were not scored on {dataset.name}. Give their dataset in --data."
        )
    return pictures


def _require_suffix(path: PathLike | None, kind: str, *suffixes: str, hint: str = "") -> None:
    if path is not None and Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path} is to be a {kind}, so it should end in {suffixes[0]}.{hint}")


def _holds(mark: str) -> Callable[[Path], bool]:
    return lambda path: mark.encode() in path.read_bytes()


def _opens(mark: str) -> Callable[[Path], bool]:
    """A document that a report was pasted into is not a report."""
    return lambda path: path.read_bytes().startswith(mark.encode())
