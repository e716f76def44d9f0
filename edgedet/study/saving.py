"""A study's last step: its profiles, page and index, and nothing that an earlier try left."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgedet.datasets.dataset import Split
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.record import Profile
from edgedet.records import to_json
from edgedet.reporting.budget import Budget
from edgedet.reporting.findings import Findings
from edgedet.reporting.report import Report, save_study_report, study_report
from edgedet.storage import UNFINISHED, files_in, write_whole
from edgedet.study.work import DIVERGED, ENGINES, MODELS

PROFILES = "profiles"
_KEPT = (MODELS, ENGINES, DIVERGED, STUDY_INDEX)


def save_study(
    folder: Path, rows: Sequence[Profile], index: StudyManifest, budget: Budget, split: Split | None
) -> Findings:
    engines = {row.engine for row in rows}
    for path in [
        *(each for each in folder.iterdir() if each.name not in _KEPT),
        *(each for each in folder.glob(f"{ENGINES}/*") if each not in engines),
        *folder.glob("*/.*"),
        *folder.glob(f"*/*{UNFINISHED}"),
    ]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    (folder / PROFILES).mkdir()
    for row in rows:
        row.write(folder / _file_of(row))
    write_whole(folder / STUDY_INDEX, to_json(index).encode())  # The page reads it.
    findings = save_study_report(folder, rows, index.notes, budget, split)
    index = index.model_copy(update={"files": files_in(folder)})
    write_whole(folder / STUDY_INDEX, to_json(index, indent=1).encode())
    return findings


def saved_report(folder: Path, findings: Findings) -> Report:
    """Once the study has moved into `folder`, and its engines with it."""
    rows = [Profile.read(folder / _file_of(row)) for row in findings.rows]
    return study_report(folder, replace(findings, rows=rows))


def _file_of(row: Profile) -> Path:
    return Path(PROFILES, f"{row.engine.name}.json")
