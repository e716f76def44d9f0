"""`compare`: the whole pipeline, once per design, under equal conditions."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from edgedet import defaults
from edgedet.catalog import NECKS
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.build import build_engine
from edgedet.deploy.choose import choose_targets
from edgedet.deploy.engine import Engine
from edgedet.errors import EdgedetError, InputError, gist
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.bench import Bench, Entry
from edgedet.measure.record import Profile
from edgedet.models.export import export
from edgedet.progress import Progress, prefixed, silent, track
from edgedet.recipe import GivenSize, Recipe, RecipeOptions
from edgedet.records import Record
from edgedet.reporting.report import Report, recommend, write_report
from edgedet.storage import PathLike, files_in, new_folder, slug
from edgedet.training.train import Workshop, save_untrained

PAGE, PLOT = "report.html", "plot.png"
UNTRAINED_CLASSES = [f"class {number}" for number in range(80)]


class Failure(Record):
    row: str
    reason: str

    def __str__(self) -> str:
        return f"{self.row} failed: {self.reason}"


class Study(Report):
    folder: Path
    failures: list[Failure]


def compare(
    data: Data | None = None,
    *,
    necks: Sequence[str] | str | None = None,
    sizes: Sequence[GivenSize] | int | str | None = None,
    runtimes: Sequence[str] | str | None = None,
    precisions: Sequence[str] | str = defaults.PRECISIONS,
    score_threshold: float = SCORING_THRESHOLD,
    threads: int | None = None,
    backbone_weights: PathLike | None = None,
    device: str | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RecipeOptions],
) -> Study:
    """Train, export, build and measure every design. Without `data`, only time untrained ones."""
    recipes = _recipes(_listed("neck", NECKS.parts if necks is None else necks), sizes, options)
    targets, notes = choose_targets(
        None if runtimes is None else _listed("runtime", runtimes), _listed("precision", precisions)
    )
    workshop = None if data is None else Workshop(open_dataset(data), backbone_weights, device)
    if data is None and (backbone_weights or device or recipes[0].has_length):
        notes.append("No dataset was given, so nothing was trained and those options went unused.")
    bench = Bench(workshop.validation if workshop else None, score_threshold, threads)

    default = Path("studies", slug(workshop.dataset.name) if workshop else "untrained")
    with new_folder(out, default, STUDY_INDEX, StudyManifest, keep_unfinished=True) as draft:
        work = _Work(draft.path, workshop, bench, progress)
        checkpoints = work.make_checkpoints(recipes)
        models = work.export_all(checkpoints)
        entries = work.build_all(models, targets)
        rows = bench.time(entries, progress, work.attempt)
        if not rows:
            raise EdgedetError(f"Every row failed. {work.failures[0]}")

        files = [Path("profiles", f"{row.engine.name}.json") for row in rows]
        (draft.path / "profiles").mkdir()
        for row, file in zip(rows, files, strict=True):
            row.write(draft.path / file)
        notes += map(str, work.failures)
        shown = write_report(rows, draft.path / PAGE, draft.path / PLOT, notes)
        StudyManifest(files=files_in(draft.path), notes=notes).write(draft.path / STUDY_INDEX)

    folder = draft.destination
    rows = [Profile.read(folder / file) for file in files]
    return Study(
        rows=rows,
        recommendation=recommend(rows),
        report=folder / PAGE,
        plot=folder / PLOT,
        notes=shown.notes,
        folder=folder,
        failures=work.failures,
    )


@dataclass
class _Work:
    """The steps before timing. Each takes what the last one made, keyed by the design's label."""

    folder: Path
    workshop: Workshop | None
    bench: Bench
    progress: Progress
    failures: list[Failure] = field(default_factory=list)

    def make_checkpoints(self, recipes: list[Recipe]) -> dict[str, Path]:
        paths = {
            each.label: self.folder / "models" / f"{each.label}.safetensors" for each in recipes
        }
        if self.workshop is None:
            for recipe in track(recipes, "Making untrained detectors", self.progress):
                save_untrained(recipe, UNTRAINED_CLASSES, paths[recipe.label])
            return paths

        # The slowest design goes first. If it trains by the clock, its step count is everyone's.
        # Trying each one also finds a design that cannot work before time is spent on any.
        self.workshop.check_images(self.progress)
        costs = {}
        for recipe in track(recipes, "Trying each design", self.progress):
            with self.attempt(recipe.label, fatal=(InputError,)):
                costs[recipe] = self.workshop.seconds_per_step(recipe)
        steps = None
        for recipe in sorted(costs, key=costs.__getitem__, reverse=True):
            with self.attempt(recipe.label) as progress:
                equal = recipe.in_steps(steps) if steps else recipe
                steps = self.workshop.train(equal, paths[recipe.label], progress).steps
        return {label: path for label, path in paths.items() if path.exists()}

    def export_all(self, checkpoints: dict[str, Path]) -> dict[str, Path]:
        models = {}
        for label, checkpoint in checkpoints.items():
            with self.attempt(label) as progress:
                models[label] = export(checkpoint, progress=progress).onnx
        return models

    def build_all(self, models: dict[str, Path], targets: list[tuple[str, str]]) -> list[Entry]:
        entries = []
        for (label, model), (runtime, precision) in product(models.items(), targets):
            name = f"{label}-{runtime}-{precision}"
            with self.attempt(name) as progress:
                built = build_engine(
                    model,
                    runtime=runtime,
                    precision=precision,
                    data=self.workshop.dataset if self.workshop else None,
                    out=self.folder / "engines" / name,
                    progress=progress,
                )
                entries.append(self.bench.enter(Engine.read(built.engine), progress))
        return entries

    @contextmanager
    def attempt(self, row: str, fatal: tuple[type[Exception], ...] = ()) -> Iterator[Progress]:
        try:
            yield prefixed(self.progress, row)
        except fatal:
            raise
        except EdgedetError as error:
            self.failures.append(Failure(row=row, reason=str(error)))
        except Exception as error:  # Whatever went wrong, the other rows are worth finishing.
            self.failures.append(Failure(row=row, reason=f"{type(error).__name__}: {gist(error)}."))
        finally:
            gc.collect()  # Models sit in reference cycles, and would pile up row by row.


def _recipes(necks: list[str], sizes: object, options: RecipeOptions) -> list[Recipe]:
    base = Recipe.of(**options)
    if "neck" in options:
        raise InputError("compare varies the neck. Name them with `necks`.")
    if sizes is not None and options.get("size") is not None:
        raise InputError("--size and --sizes both set the input size. Give only one.")
    chosen = [base.size] if sizes is None else _listed("size", sizes)
    return list(dict.fromkeys(base.but(neck=neck, size=size) for neck in necks for size in chosen))


def _listed(kind: str, given: Any) -> list[Any]:
    """A list, or comma-separated text, without blanks or repeats."""
    if isinstance(given, str | int):
        given = filter(None, map(str.strip, str(given).split(",")))
    items = list(dict.fromkeys(given))
    if not items:
        raise InputError(f"No {kind} was given. Name at least one.")
    return items
