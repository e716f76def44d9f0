"""A study's last step: its profiles, page and index, and nothing that an earlier try left."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from edgedet.datasets.dataset import Split
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.record import Profile
from edgedet.records import to_json
from edgedet.reporting.budget import Budget
from edgedet.reporting.report import save_study_report
from edgedet.storage import UNFINISHED, files_in, write_whole
from edgedet.study.work import DIVERGED, ENGINES, MODELS

_KEPT = (MODELS, ENGINES, DIVERGED, STUDY_INDEX)


def save_study(
    folder: Path, rows: Sequence[Profile], index: StudyManifest, budget: Budget, split: Split | None
) -> list[Path]:
    """The profiles' paths within the folder."""
    engines = {row.engine for row in rows}
    for path in [
        *(each for each in folder.iterdir() if each.name not in _KEPT),
        *(each for each in folder.glob(f"{ENGINES}/*") if each not in engines),
        *folder.glob("*/.*"),
        *folder.glob(f"*/*{UNFINISHED}"),
    ]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    files = [Path("profiles", f"{row.engine.name}.json") for row in rows]
    (folder / "profiles").mkdir()
    for row, file in zip(rows, files, strict=True):
        row.write(folder / file)
    write_whole(folder / STUDY_INDEX, to_json(index).encode())  # The page reads it.
    save_study_report(folder, rows, index.notes, budget, split)
    index = index.model_copy(update={"files": files_in(folder)})
    write_whole(folder / STUDY_INDEX, to_json(index, indent=1).encode())
    return files
