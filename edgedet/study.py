"""`compare`: the whole pipeline, once per design, under equal conditions."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from typing_extensions import Unpack

from edgedet import defaults
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.build import build_engine
from edgedet.deploy.choose import choose_targets
from edgedet.deploy.engine import Engine
from edgedet.designs.files import SUFFIX, is_unedited
from edgedet.designs.grid import Grid, listed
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

Names = Sequence[str] | str | None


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
    presets: Names = None,
    necks: Names = None,
    backbones: Names = None,
    heads: Names = None,
    poolers: Names = None,
    assigners: Names = None,
    losses: Names = None,
    supervisions: Names = None,
    sizes: Sequence[GivenSize] | int | str | None = None,
    runtimes: Names = None,
    precisions: Sequence[str] | str = defaults.PRECISIONS,
    score_threshold: float = SCORING_THRESHOLD,
    threads: int | None = None,
    backbone_weights: PathLike | None = None,
    device: str | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RecipeOptions],
) -> Study:
    """Train, export, build and measure every design. Without `data`, only time untrained ones.

    There is a design for each combination of the lists given, or with none for each neck.
    """
    lists = {
        "preset": presets,
        "neck": necks,
        "backbone": backbones,
        "head": heads,
        "pooler": poolers,
        "assigner": assigners,
        "loss": losses,
        "supervision": supervisions,
        "size": sizes,
    }
    grid = Grid.of(lists, options)
    recipes = {label: design.recipe for label, design in grid.designs.items()}
    targets, skipped = choose_targets(
        None if runtimes is None else listed("runtime", runtimes), listed("precision", precisions)
    )
    notes = [*grid.notes, *skipped]
    workshop = None if data is None else Workshop(open_dataset(data), backbone_weights, device)
    if data is None and (backbone_weights or device or next(iter(recipes.values())).has_length):
        notes.append("No dataset was given, so nothing was trained and those options went unused.")
    bench = Bench(workshop.validation if workshop else None, score_threshold, threads)

    for path in Path(out, "models").glob(f"*{SUFFIX}") if out else ():
        if not is_unedited(path):
            raise InputError(
                f"{path} was edited, and replacing its study would lose that. "
                "Move it elsewhere, or choose another --out."
            )
    default = Path("studies", slug(workshop.dataset.name) if workshop else "untrained")
    with new_folder(out, default, STUDY_INDEX, StudyManifest, keep_unfinished=True) as draft:
        work = _Work(draft.path, workshop, bench, progress)
        checkpoints = work.make_checkpoints(recipes)
        models = work.export_all(checkpoints)
        entries = work.build_all(models, targets, grid)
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

    def make_checkpoints(self, recipes: dict[str, Recipe]) -> dict[str, Path]:
        paths = {label: self.folder / "models" / f"{label}.safetensors" for label in recipes}
        if self.workshop is None:
            for label in track(list(recipes), "Making untrained detectors", self.progress):
                save_untrained(recipes[label], UNTRAINED_CLASSES, paths[label])
            return paths

        # The slowest design goes first. If it trains by the clock, its step count is everyone's.
        # Trying each one also finds a design that cannot work before time is spent on any.
        self.workshop.check_images(self.progress)
        costs = {}
        for label in track(list(recipes), "Trying each design", self.progress):
            with self.attempt(label, fatal=(InputError,)):
                costs[label] = self.workshop.seconds_per_step(recipes[label])
        steps = None
        for label in sorted(costs, key=costs.__getitem__, reverse=True):
            with self.attempt(label) as progress:
                equal = recipes[label].in_steps(steps) if steps else recipes[label]
                steps = self.workshop.train(equal, paths[label], progress).steps
        return {label: path for label, path in paths.items() if path.exists()}

    def export_all(self, checkpoints: dict[str, Path]) -> dict[str, Path]:
        models = {}
        for label, checkpoint in checkpoints.items():
            with self.attempt(label) as progress:
                models[label] = export(checkpoint, progress=progress).onnx
        return models

    def build_all(
        self, models: dict[str, Path], targets: list[tuple[str, str]], grid: Grid
    ) -> list[Entry]:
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
                entry = self.bench.enter(Engine.read(built.engine), progress)
                notes = [*grid.differences(label), *entry.notes]
                entries.append(replace(entry, notes=notes, varied=grid.varied))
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
