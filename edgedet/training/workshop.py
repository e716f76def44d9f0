"""What any number of trainings have in common."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

import torch

from edgedet import __version__
from edgedet.datasets.dataset import Dataset
from edgedet.datasets.fingerprint import fingerprint
from edgedet.errors import InputError
from edgedet.host import this_host
from edgedet.manifest import CheckpointManifest
from edgedet.models.checkpoint import pack, save_checkpoint
from edgedet.models.detector import Detector
from edgedet.progress import Progress
from edgedet.recipe import Recipe
from edgedet.storage import PathLike, digest, sha256
from edgedet.training.device import Device
from edgedet.training.divergence import Diverged
from edgedet.training.fine_tuning import Earlier
from edgedet.training.input_size import input_size_for
from edgedet.training.learner import Learner
from edgedet.training.loop import Fitted, Trainer, fit
from edgedet.training.statistics import measuring_batch_norm
from edgedet.training.team import assemble

TRIAL_STEPS = 6


class Workshop:
    """A dataset, a device and starting weights, to make detectors from."""

    def __init__(
        self,
        dataset: Dataset,
        backbone_weights: PathLike | None,
        device: str | None,
        earlier: Earlier | None = None,
    ) -> None:
        self.dataset, self.device, self.earlier = dataset, Device.named(device), earlier
        self.backbone_weights = None if backbone_weights is None else Path(backbone_weights)
        self.team = assemble(self.device)
        self.training, self.validation = dataset.training(), dataset.validation()
        self.training.require_boxes()
        self.validation.require_boxes()

    @cached_property
    def inputs(self) -> str:
        """A key for all that a training depends on besides its recipe."""
        file = self.backbone_weights
        weights = sha256(file) if file is not None and file.is_file() else None
        return digest(__version__, fingerprint(self.training), weights)

    @property
    def input_size(self) -> tuple[int, int]:
        return input_size_for(self.training)

    @property
    def notes(self) -> list[str]:
        notes, dataset, held_out = list(self.dataset.notes), self.dataset, self.validation
        if held_out is not dataset.splits.get("val"):
            notes.append(
                f"{dataset.name} has no validation split of its own, so {len(held_out.samples)} "
                "images were held out of training. They are the same on every run."
            )
        if shared := len(set(self.training.hashes) & set(held_out.hashes)):
            notes.append(
                f"{shared} of the scored images were also trained on, which flatters the mAP. "
                "`edgedet data` lists them."
            )
        return notes

    def check_images(self, progress: Progress) -> None:
        for split in (self.training, self.validation):
            split.require_readable(progress)

    def fit(
        self, recipes: Sequence[Recipe], snapshot: Path, progress: Progress
    ) -> tuple[list[Detector], Fitted]:
        """Several recipes must have the same frozen backbone and batches."""
        resumes = snapshot.exists()
        with self._learners(recipes) as learners:
            try:
                fitted = fit(learners, self.training, self.device, self.team, snapshot, progress)
            except Diverged as error:
                # It leads only to the same end, and is worth keeping only if nothing else is left.
                if self.team.leads and (error.last_good is not None or not resumes):
                    snapshot.unlink(missing_ok=True)
                raise
        return [each.detector for each in learners], fitted

    def describe(self, recipe: Recipe, steps: int) -> CheckpointManifest:
        manifest = CheckpointManifest(
            recipe=recipe.in_steps(steps),
            classes=self.dataset.classes,
            trained_on=self.training.describe(),
            inputs=self.inputs,
        )
        return manifest if self.earlier is None else self.earlier.remembered_in(manifest)

    def last_good(self, error: Diverged, recipe: Recipe) -> bytes | None:
        """A checkpoint from before a run diverged, if any step was sound."""
        good = error.last_good
        return None if good is None else pack(good.tensors, self.describe(recipe, good.steps))

    def seconds_per_step(self, recipes: Sequence[Recipe]) -> float:
        """From a few steps on throwaway detectors."""
        with self._learners(recipes) as learners:
            trainer = Trainer(learners, self.training, self.device, self.team)
            durations = []
            for _ in range(TRIAL_STEPS):
                start = time.perf_counter()
                trainer.step(rate=0.0)
                durations.append(time.perf_counter() - start)
        return min(durations)

    def blank(self, recipe: Recipe) -> Detector:
        """As it is before training."""
        if self.backbone_weights and not recipe.pretrained:
            raise InputError("--backbone-weights and --no-pretrained contradict. Give only one.")
        classes = self.dataset.classes
        if self.earlier is not None:
            return self.earlier.detector(recipe, classes)
        return Detector(recipe, len(classes), self.backbone_weights or recipe.pretrained)

    @contextmanager
    def _learners(self, recipes: Sequence[Recipe]) -> Iterator[list[Learner]]:
        with _own_random_numbers(), _within_quota():
            learners = []
            for recipe in recipes:
                self.team.require_sharing(recipe.batch)
                torch.default_generator.manual_seed(recipe.seed)
                classes = len(self.dataset.classes)
                learners.append(Learner(self.blank(recipe), recipe, classes, self.device))
            yield learners


def save_untrained(recipe: Recipe, classes: list[str], out: PathLike) -> None:
    """A checkpoint with random weights, good only for timing."""
    with _own_random_numbers(), torch.no_grad():
        torch.default_generator.manual_seed(recipe.seed)
        detector = Detector(recipe, len(classes))
        # Simplifying would fold away layers that start at exactly zero or one.
        for parameter in detector.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
        with measuring_batch_norm(detector):
            detector(torch.randint(256, (2, *recipe.size[::-1], 3), dtype=torch.uint8))
    manifest = CheckpointManifest(
        recipe=recipe.but(pretrained=False), classes=classes, trained_on=None
    )
    save_checkpoint(detector, manifest, Path(out))


@contextmanager
def _within_quota() -> Iterator[None]:
    """torch starts a thread for each core, whatever a container may use of them."""
    callers = torch.get_num_threads()
    torch.set_num_threads(min(callers, this_host().cores))
    try:
        yield
    finally:
        torch.set_num_threads(callers)


def _own_random_numbers() -> AbstractContextManager[None]:
    """So that seeding does not disturb the caller's."""
    return torch.random.fork_rng(devices=[])
