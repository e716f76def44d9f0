"""`train`: from a dataset to a checkpoint."""

from contextlib import suppress
from pathlib import Path

from typing_extensions import Unpack

from edgedet.accuracy import Accuracy, detect_all, score
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.designs.compose import Design, Request
from edgedet.designs.files import save_beside
from edgedet.errors import EdgedetError
from edgedet.manifest import ImageSet
from edgedet.models.checkpoint import read_manifest, save_checkpoint
from edgedet.models.runner import TorchRunner
from edgedet.predictor import Predictor
from edgedet.progress import Progress, silent
from edgedet.recipe import Recipe, RecipeOptions
from edgedet.records import Record
from edgedet.storage import PathLike, digest, new_file, opens_with, slug
from edgedet.training.crops import view_size
from edgedet.training.divergence import Diverged
from edgedet.training.fine_tuning import Earlier
from edgedet.training.workshop import Workshop

SNAPSHOT = "snapshot.safetensors"


class Trained(Record):
    checkpoint: Path
    recipe_file: Path
    map: float
    images_per_second: float
    view: tuple[int, int]  # the width and height of each of those images
    steps: int
    resumed_at: int | None  # the step
    seconds: float
    device: str
    processes: int
    validated_on: ImageSet
    accuracy: Accuracy
    recipe: Recipe
    notes: list[str]


def train(
    data: Data,
    *,
    backbone_weights: PathLike | None = None,
    device: str | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RecipeOptions],
) -> Trained:
    """Train one detector on the training split, and score it on the validation split.

    `init` is a checkpoint to fine-tune, on its own classes or on others. The same call
    continues a run that was stopped. Under torchrun, every process makes it and gets its result.
    """
    request = Request.of(options)
    earlier = None if request.init is None else Earlier.read(request.init)
    if earlier is not None:
        request = earlier.complete(request, backbone_weights)
    request.design()  # so that a wrong option is refused before the data is read
    workshop = Workshop(open_dataset(data), backbone_weights, device, earlier)
    design = request.sized(workshop.input_size).design()
    team = workshop.team
    if team.leads:
        with team.failing_together():
            trained = _lead(workshop, design, out, progress)
        return team.from_leader(trained)
    with suppress(Diverged):  # The leader has more to say of it.
        workshop.fit([design.recipe], Path(SNAPSHOT), silent)
    return team.from_leader(None)


def _lead(workshop: Workshop, design: Design, out: PathLike | None, progress: Progress) -> Trained:
    recipe, dataset, validation = design.recipe, workshop.dataset, workshop.validation
    default = Path("checkpoints", f"{slug(dataset.name)}-{recipe.label}.safetensors")
    key = digest(workshop.inputs, recipe)
    with new_file(out, default, opens_with(read_manifest), resume_key=key) as draft:
        snapshot = draft.scratch / SNAPSHOT
        if not snapshot.exists():  # or else the same images have passed already
            workshop.check_images(progress)
        try:
            (detector,), fitted = workshop.fit([recipe], snapshot, progress)
        except Diverged as error:
            kept = _keep(workshop.last_good(error, recipe), beside=draft.destination)
            raise EdgedetError(f"{error}{kept}") from error
        manifest = workshop.describe(recipe, fitted.steps)
        save_checkpoint(detector, manifest, draft.path)
        model = detector.describe(manifest, batch=1)
        predictor = Predictor(TorchRunner(detector, model), model, SCORING_THRESHOLD)
        accuracy = score(validation, detect_all(predictor, validation, progress))
        replaces = out is not None and draft.destination.exists()

    notes = [*workshop.notes, *design.forced]
    if workshop.earlier is not None:
        notes += workshop.earlier.notes(dataset.classes)
        notes += validation.overlap_notes(trained=workshop.earlier.manifest.trained_on)
    if fitted.resumed_at:
        notes.append(f"Continued an unfinished run from step {fitted.resumed_at}.")
    return Trained(
        checkpoint=draft.destination,
        recipe_file=save_beside(draft.destination, manifest.recipe, replaces),
        map=accuracy.map,
        images_per_second=fitted.steps * recipe.batch / fitted.seconds,
        view=view_size(recipe, workshop.training),
        steps=fitted.steps,
        resumed_at=fitted.resumed_at or None,
        seconds=fitted.seconds,
        device=str(workshop.device.torch_device),
        processes=workshop.team.size,
        validated_on=validation.describe(),
        accuracy=accuracy,
        recipe=manifest.recipe,
        notes=notes,
    )


def _keep(last_good: bytes | None, beside: Path) -> str:
    """Under a name of its own, since it must not take the place of a finished result."""
    if last_good is None:
        return ""
    default = beside.with_name(f"{beside.stem}-last-good.safetensors")
    with new_file(None, default, opens_with(read_manifest)) as draft:
        draft.path.write_bytes(last_good)
    return f" The last good weights are in {draft.destination}, which --init can go on from."
