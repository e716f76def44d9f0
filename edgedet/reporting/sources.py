"""Finding saved profiles, and the studies that they belong to."""

import json
from collections.abc import Sequence
from pathlib import Path

from edgedet.catalog import PARTS, PRECISIONS
from edgedet.errors import InputError
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.record import Profile
from edgedet.presets import PRESETS
from edgedet.progress import Progress, track
from edgedet.reporting.names import model_name
from edgedet.storage import UNFINISHED, settle


def read_profiles(sources: Sequence[Path], progress: Progress) -> dict[Path, Profile]:
    """By each one's resolved path, in the catalog's order."""
    files = {path.resolve(): path for source in sources for path in _profile_files(source)}
    if not files:
        raise InputError(f"There are no profiles to report on. {Profile.remedy}")
    rows = {at: Profile.read(files[at]) for at in track([*files], "Reading profiles", progress)}
    return dict(sorted(rows.items(), key=lambda each: _catalog_order(each[1])))


def read_studies(sources: Sequence[Path]) -> dict[Path, StudyManifest]:
    """Those among the sources, by each one's resolved folder."""
    for source in sources:
        settle(source, STUDY_INDEX)
    indexes = (source / STUDY_INDEX for source in sources)
    return {path.parent.resolve(): StudyManifest.read(path) for path in indexes if path.is_file()}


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
    found = [path for path in sorted(source.rglob("*.json")) if _may_be_profile(path, source)]
    if not found:
        raise InputError(f"{source} holds no profiles. {Profile.remedy}")
    return found


def _may_be_profile(path: Path, source: Path) -> bool:
    """Other JSON is passed over. A file that is cut off is not, so that no row goes missing."""
    within = path.relative_to(source)
    if path.name.startswith(".") or any(each.endswith(UNFINISHED) for each in within.parts):
        return False
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        return True
    return isinstance(fields, dict) and fields.get("format") == Profile.format_name()
