"""The part of a study that needs torch: from its designs to checkpoints, and on to ONNX."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torch import distributed

from edgedet.datasets.dataset import Dataset, Split
from edgedet.datasets.source import Data
from edgedet.deploy.choose import is_on_gpu, takes_checkpoints
from edgedet.designs.files import save_beside
from edgedet.designs.grid import Grid
from edgedet.errors import InputError, needs_extra
from edgedet.models.checkpoint import read_manifest
from edgedet.models.export import export
from edgedet.progress import track
from edgedet.storage import PathLike
from edgedet.study.course import Course
from edgedet.study.head_start import head_start
from edgedet.study.jobs import ThisProcess, Workers
from edgedet.study.pruning import probe_for, too_slow
from edgedet.study.reuse import nearby_studies
from edgedet.study.work import MODELS, Made, Model, Work
from edgedet.training.crops import view_size
from edgedet.training.workshop import Workshop, save_untrained

UNTRAINED_CLASSES = [f"class {number}" for number in range(80)]
UNCROPPED = "Trains on whole inputs, where other rows train on crops."


@dataclass(frozen=True)
class Plan:
    """How to train a grid."""

    workshop: Workshop
    data: Data
    device: str | None
    ray: str | None
    seeds: int
    screens: bool
    budget_ms: float | None
    # Where earlier studies may be.
    home: Path
    out: PathLike | None


def workshop_for(
    dataset: Dataset, backbone_weights: PathLike | None, device: str | None
) -> Workshop:
    if distributed.is_torchelastic_launched():
        raise InputError("torchrun spreads one `train`. To spread a study, use --ray.")
    return Workshop(dataset, backbone_weights, device)


def make(work: Work, grid: Grid, plan: Plan | None) -> Made:
    """With no plan, the weights stay random."""
    if plan is None:
        return Made(_make_untrained(work, grid, list(grid.designs), UNTRAINED_CLASSES))
    return _make_trained(work, grid, plan)


def _make_untrained(
    work: Work, grid: Grid, labels: Sequence[str], classes: list[str]
) -> dict[str, Model]:
    tasks = [partial(_make_and_build, work.apart(), grid, label, classes) for label in labels]
    head_start("Making untrained detectors", tasks, work.progress)
    models = {}
    for label in track(labels, "Making untrained detectors", work.progress):
        path = work.folder / MODELS / f"{label}.safetensors"
        if not path.exists():
            save_untrained(grid.designs[label].recipe, classes, path)
        models[label] = _model(grid, label, path)
    return models


def _make_and_build(work: Work, grid: Grid, label: str, classes: list[str]) -> None:
    """Not for a GPU, whose builder times kernels and must have it to itself."""
    models = export_all(work, _make_untrained(work, grid, [label], classes))
    replace(work, targets=[each for each in work.targets if not is_on_gpu(each[0])]).build_all(
        models
    )


def _make_trained(work: Work, grid: Grid, plan: Plan) -> Made:
    seeded = {label: grid.seeded(label, plan.seeds) for label in grid.designs}
    recipes = {name: recipe for own in seeded.values() for name, recipe in own.items()}
    course = Course(work, plan.workshop, recipes, plan.screens)
    made = Made(reused=course.borrow(nearby_studies(plan.home, plan.out)), clock=course.clock)

    if plan.budget_ms is not None:
        probe, untrained = probe_for(work), course.untrained.keys()
        labels = [label for label, own in seeded.items() if own.keys() <= untrained]
        models = _make_untrained(probe, grid, labels, plan.workshop.dataset.classes)
        for label, rows in too_slow(work, probe, export_all(probe, models), plan.budget_ms).items():
            made.ruled_out += rows
            for name in seeded.pop(label):
                course.leave_out(name)

    if course.untrained:
        with _workers(work, plan, course.snapshots) as workers:
            course.train(workers)
    uncropped = _uncropped(grid, plan.workshop.training)
    for label, own in seeded.items():
        for name in own:
            if (path := course.checkpoint(name)).exists():
                model = _model(grid, label, path)
                notes = [*model.notes, *[UNCROPPED] * (label in uncropped)]
                made.models[name] = replace(model, notes=notes, screening=plan.screens)
    return made


def export_all(work: Work, models: Mapping[str, Model]) -> dict[str, Model]:
    exported = dict(models)
    if all(takes_checkpoints(runtime) for runtime, _ in work.targets):
        return exported
    files = {label: work.folder / MODELS / f"{label}.onnx" for label in models}
    left = [
        {label: each}
        for label, each in models.items()
        if each.checkpoint and not files[label].exists()
    ]
    head_start(
        "Exporting", [partial(export_all, work.apart(), each) for each in left], work.progress
    )
    for label, model in models.items():
        if model.checkpoint is not None:
            with work.attempt(label) as progress:
                if not (onnx := files[label]).exists():
                    export(model.checkpoint, out=onnx, progress=progress)
                exported[label] = replace(model, onnx=onnx)
    return exported


def _model(grid: Grid, label: str, checkpoint: Path) -> Model:
    save_beside(checkpoint, read_manifest(checkpoint).recipe, replace=True)
    return Model(checkpoint=checkpoint, name=label, notes=grid.differences(label))


def _uncropped(grid: Grid, training: Split) -> set[str]:
    """The designs that train on whole inputs, if others of their size do not."""
    recipes = {label: each.recipe for label, each in grid.designs.items()}
    whole = {label for label, each in recipes.items() if view_size(each, training) == each.size}
    cropped_sizes = {each.size for label, each in recipes.items() if label not in whole}
    return {label for label in whole if recipes[label].size in cropped_sizes}


@contextmanager
def _workers(work: Work, plan: Plan, snapshots: Path) -> Iterator[Workers]:
    """A local cluster is gone again before anything is timed."""
    workshop = plan.workshop
    if plan.ray is None:
        yield ThisProcess(workshop, snapshots, work.progress)
        return
    with needs_extra("ray", "--ray"):
        from edgedet.study.cluster import Blueprint, Cluster, connected
    weights = workshop.backbone_weights
    with connected(plan.ray):
        blueprint = Blueprint(plan.data, weights, plan.device, workshop.inputs, snapshots)
        yield Cluster(blueprint, work.progress)
