"""`compare`: check the request, make the models, build their engines, time them and report."""

from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from edgedet.datasets.fingerprint import fingerprint
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import MAX_DROP, PERCENTILE, SCORING_THRESHOLD
from edgedet.deploy.build import require_limits
from edgedet.deploy.choose import CHECKPOINT_SUFFIX, takes_checkpoints
from edgedet.designs.grid import Grid
from edgedet.errors import EdgedetError, InputError, needs_extra
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.measure.bench import Bench
from edgedet.progress import Progress, silent
from edgedet.recipe import GivenSize, RecipeOptions
from edgedet.reporting.budget import Budget
from edgedet.reporting.report import Report
from edgedet.storage import PathLike, digest, new_folder, sha256, slug
from edgedet.study import request
from edgedet.study.command import command_for
from edgedet.study.given import Files, Given
from edgedet.study.request import Names
from edgedet.study.saving import save_study, saved_report
from edgedet.study.work import DIVERGED, Failure, Made, Work

STUDIES = Path("studies")


class Study(Report):
    folder: Path
    failures: list[Failure]
    reused: list[str]  # the designs that an earlier study had trained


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
    seeds: int = 1,
    screen: bool = False,
    ray: str | None = None,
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
    The same call continues a study that was stopped.
    """
    command = command_for(data, _chosen(dict(locals())))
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
    request.require_seeds(seeds)
    require_limits(max_drop, workspace_mib)
    budget = Budget.of(budget_ms, percentile)
    spread = {"seeds": seeds if seeds > 1 else None, "screen": screen or None, "ray": ray}
    if data is None:
        request.refuse_unused(spread, "which needs a dataset. Give one as the first argument.")
    if screen:
        request.require_screenable(models, options)
        options["frozen"] = True
    grid = None
    if models is None or any(each is not None for each in lists.values()):
        grid = Grid.of(lists, options)
    else:
        request.refuse_unused(
            {**spread, **options, "backbone_weights": backbone_weights, "device": device},
            "and the files in --models are measured as they are. "
            "Leave it out, or name designs to train, as with --necks.",
        )
    given = Given.read(models, out)
    targets, notes = request.targets_for(runtimes, precisions, screen)
    notes += given.check_runtimes({runtime for runtime, _ in targets}, grid is not None)
    if data is None and given.has_trained:
        targets = request.without_int8(targets, notes, was_asked_for=precisions is not None)
    needs_onnx = not all(takes_checkpoints(runtime) for runtime, _ in targets)
    if exports := grid is not None or (needs_onnx and given.has_checkpoints):
        with needs_extra("train", "Training and exporting"):
            from edgedet.study import making

    dataset = plan = split = inputs = None
    if data is not None:
        dataset = open_dataset(data)
        given.require_classes(dataset)
        if grid is None:
            calibrates = any(precision != "fp32" for _, precision in targets)
            split = given.scoring(dataset, calibrates, notes)
            inputs = fingerprint(dataset.training()) if calibrates else None
            notes += dataset.notes
        else:
            workshop = making.workshop_for(dataset, backbone_weights, "cpu" if ray else device)
            grid = Grid.of(lists, options, workshop.input_size)
            plan = making.Plan(workshop, data, device, ray, seeds, screen, budget_ms, STUDIES, out)
            split, inputs = workshop.validation, workshop.inputs
            notes += workshop.notes
    if grid is not None:
        notes = [*grid.notes, *notes]
        has_length = next(iter(grid.designs.values())).recipe.has_length
        if data is None and (backbone_weights or device or has_length):
            notes.append(
                "No dataset was given, so nothing was trained and those options went unused."
            )
    found = given.models(taken=grid.labels(seeds) if grid else ())
    checkpoints = {label: each.checkpoint for label, each in found.items() if each.checkpoint}
    bench = Bench(split, score_threshold, threads)
    request.refuse_edited_recipes(out)

    default = STUDIES / (slug(dataset.name) if dataset else "untrained" if grid else "models")
    # All that decides a checkpoint or an engine. Timings are always taken afresh.
    key = digest(
        grid and [grid.seeded(label, seeds) for label in grid.designs],
        {label: sha256(path) for label, path in checkpoints.items()},
        (inputs, screen, max_drop, workspace_mib),
    )
    with new_folder(out, default, STUDY_INDEX, StudyManifest, resume_key=key) as draft:
        varied = grid.varied if grid and models is None else ()
        work = Work(
            draft.path,
            draft.scratch,
            targets,
            varied,
            dataset,
            bench,
            max_drop,
            workspace_mib,
            progress,
        )
        made = Made() if grid is None else making.make(work, grid, plan)
        found = made.models | found
        if exports:
            found = making.export_all(work, found)
        rows = work.time([*work.build_all(found), *made.ruled_out])
        if not rows:
            kept = f" The study is in {draft.path}." * (draft.path / DIVERGED).exists()
            raise EdgedetError(f"Every row failed. {work.failures[0]}{kept}")
        notes += [*made.notes, *map(str, work.failures)]
        index = StudyManifest(
            files=[],
            notes=notes,
            budget_ms=budget_ms,
            percentile=percentile,
            command=command,
            clock=made.clock,
        )
        findings = save_study(draft.path, rows, index, budget, split)

    folder = draft.destination
    shown = saved_report(folder, findings)
    return Study(**dict(shown), folder=folder, failures=work.failures, reused=made.reused)


def _chosen(arguments: Mapping[str, Any]) -> dict[str, object]:
    """Those that differ from their defaults, and have a bearing on the result."""
    parameters = signature(compare).parameters
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("data", "ray", "out", "progress", "options")
        if value != parameters[name].default
    } | arguments["options"]
