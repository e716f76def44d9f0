"""Finding detectors that an earlier study has trained in just the same way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgedet.errors import InputError
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.models.checkpoint import read_manifest
from edgedet.recipe import Recipe
from edgedet.storage import PathLike, unfinished_folders
from edgedet.study.work import MODELS


@dataclass(frozen=True)
class Twin:
    label: str  # in the study that seeks it
    checkpoint: Path
    steps: int
    clock: str | None  # its own study's


def nearby_studies(home: Path, out: PathLike | None) -> list[Path]:
    """The one in `out` and those in `home`, finished or not."""
    folders = [*sorted(home.glob("*/")), *unfinished_folders(home)]
    if out is not None:
        own = Path(out).resolve()
        folders = [
            own,
            *unfinished_folders(own),
            *unfinished_folders(own.parent, own.name),
            *folders,
        ]
    return [each for each in folders if (each / STUDY_INDEX).is_file()]


def twins(studies: Sequence[Path], recipes: Mapping[str, Recipe], inputs: str) -> Iterator[Twin]:
    """Those that differ from a recipe at most in their steps. Damaged ones are passed over."""
    label_of = {recipe.in_steps(1): label for label, recipe in recipes.items()}
    for study in studies:
        for path in sorted(study.glob(f"{MODELS}/*.safetensors")):
            with suppress(InputError, OSError):
                manifest = read_manifest(path)
                label, steps = label_of.get(manifest.recipe.in_steps(1)), manifest.recipe.steps
                if label and steps and manifest.inputs == inputs:
                    yield Twin(label, path, steps, StudyManifest.read(study / STUDY_INDEX).clock)
