"""`compare`: check the request, make the models, build their engines, time them and report."""

from collections.abc import Sequence
from pathlib import Path

from typing_extensions import Unpack

from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import MAX_DROP, PERCENTILE, SCORING_THRESHOLD
from edgedet.deploy.build import require_limits
from edgedet.deploy.choose import CHECKPOINT_SUFFIX, Target, choose_targets, takes_checkpoints
from edgedet.designs.files import SUFFIX, is_unedited
from edgedet.designs.grid import Grid, listed
from edgedet.errors import EdgedetError, InputError, needs_extra
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.bench import Bench
from edgedet.measure.record import Profile
from edgedet.progress import Progress, silent
from edgedet.recipe import GivenSize, RecipeOptions
from edgedet.reporting.budget import Budget
from edgedet.reporting.report import Report, save_study_report, study_report
from edgedet.storage import PathLike, files_in, new_folder, slug
from edgedet.study.given import Files, Given
from edgedet.study.work import Failure, Work

Names = Sequence[str] | str | None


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
    models: Files | None = None,
    runtimes: Names = None,
    precisions: Names = None,
    budget_ms: float | None = None,
    percentile: float = PERCENTILE,
    max_drop: float = MAX_DROP,
    workspace_mib: int | None = None,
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
    `models` are ONNX files or checkpoints to measure beside those designs, or with no list alone.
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
    if isinstance(data, str | Path) and Path(data).suffix.lower() in (".onnx", CHECKPOINT_SUFFIX):
        raise InputError(f"{data} is a model, not a dataset. Write --models a.onnx,b.onnx.")
    grid = None
    if models is None or any(each is not None for each in lists.values()):
        grid = Grid.of(lists, options)
    else:
        _refuse_unused({**options, "backbone_weights": backbone_weights, "device": device})
    require_limits(max_drop, workspace_mib)
    budget = Budget.of(budget_ms, percentile)
    given = Given.read(models, out)
    targets, notes = choose_targets(
        None if runtimes is None else listed("runtime", runtimes),
        None if precisions is None else listed("precision", precisions),
    )
    notes += given.check_runtimes({runtime for runtime, _ in targets}, grid is not None)
    if data is None and given.has_trained:
        targets = _without_int8(targets, notes, was_asked_for=precisions is not None)
    found = given.models(taken=grid.designs if grid else ())
    needs_onnx = not all(takes_checkpoints(runtime) for runtime, _ in targets)
    exports = grid is not None or (needs_onnx and any(each.checkpoint for each in found.values()))
    if exports:
        with needs_extra("train", "Training and exporting"):
            from edgedet.study import making

    dataset = None if data is None else open_dataset(data)
    workshop = split = None
    if dataset is not None:
        given.require_classes(dataset)
        if grid is None:
            calibrates = any(precision != "fp32" for _, precision in targets)
            split = given.scoring(dataset, calibrates, notes)
        else:
            workshop = making.Workshop(dataset, backbone_weights, device)
            split = workshop.validation
    if grid is not None:
        notes = [*grid.notes, *notes]
        has_length = next(iter(grid.designs.values())).recipe.has_length
        if data is None and (backbone_weights or device or has_length):
            notes.append(
                "No dataset was given, so nothing was trained and those options went unused."
            )
    bench = Bench(split, score_threshold, threads)

    _refuse_edited_recipes(out)
    default = Path("studies", slug(dataset.name) if dataset else "untrained" if grid else "models")
    with new_folder(out, default, STUDY_INDEX, StudyManifest, resume_key="study") as draft:
        work = Work(draft.path, dataset, bench, max_drop, workspace_mib, progress)
        if grid is not None:
            found = making.make_checkpoints(work, grid, workshop) | found
        if exports:
            found = making.export_all(work, found)
        varied = grid.varied if grid and models is None else ()
        rows = bench.time(work.build_all(found, targets, varied), progress, work.attempt)
        if not rows:
            raise EdgedetError(f"Every row failed. {work.failures[0]}")
        notes += map(str, work.failures)
        files = _save(rows, draft.path)
        index = StudyManifest(
            files=[], notes=notes, budget_ms=budget_ms, percentile=percentile, command=None
        )
        index.write(draft.path / STUDY_INDEX)
        save_study_report(draft.path, rows, notes, budget, split)
        index.model_copy(update={"files": files_in(draft.path)}).write(draft.path / STUDY_INDEX)

    folder = draft.destination
    rows = [Profile.read(folder / file) for file in files]
    shown = study_report(folder, rows, notes, budget)
    return Study(**dict(shown), folder=folder, failures=work.failures)


def _refuse_unused(training: dict[str, object]) -> None:
    for name, value in training.items():
        if value is not None:
            raise InputError(
                f"--{name.replace('_', '-')} is for training, and the files in --models are "
                "measured as they are. Leave it out, or name designs to train, as with --necks."
            )


def _without_int8(targets: list[Target], notes: list[str], was_asked_for: bool) -> list[Target]:
    kept = [(runtime, precision) for runtime, precision in targets if precision != "int8"]
    if kept != targets:
        reason = "int8 needs images to calibrate on. Give the dataset as the first argument."
        if was_asked_for:
            raise InputError(f"A trained model in {reason}")
        notes.append(f"Skipped: {reason}")
    return kept


def _refuse_edited_recipes(out: PathLike | None) -> None:
    for path in Path(out, "models").glob(f"*{SUFFIX}") if out else ():
        if not is_unedited(path):
            raise InputError(
                f"{path} was edited, and replacing its study would lose that. "
                "Move it elsewhere, or choose another --out."
            )


def _save(rows: list[Profile], folder: Path) -> list[Path]:
    """The profiles' paths within the folder."""
    files = [Path("profiles", f"{row.engine.name}.json") for row in rows]
    (folder / "profiles").mkdir()
    for row, file in zip(rows, files, strict=True):
        row.write(folder / file)
    return files
