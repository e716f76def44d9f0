"""A study's trainings as jobs, which run here or on a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from edgedet.models.checkpoint import pack
from edgedet.progress import Progress, prefixed
from edgedet.recipe import Recipe
from edgedet.storage import digest
from edgedet.training.divergence import Diverged
from edgedet.training.workshop import Workshop

T = TypeVar("T")

# Recipes by label: one, or several that share a frozen backbone's features.
Job = Mapping[str, Recipe]
# Given a folder for snapshots.
Task = Callable[[Workshop, Job, Path, Progress], T]


@dataclass
class Outcome:
    """Files as bytes, since a worker may not share the study's disk."""

    snapshot: str = ""  # the name of the last, which is of no use once these are saved
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    divergences: dict[str, tuple[str, bytes | None]] = field(default_factory=dict)


class Workers(Protocol):
    side_by_side: ClassVar[bool]

    def run(
        self, name: str, task: Task[T], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Callable[[], T]]]:
        """Each job, with a call that gives its result or raises its error."""


@dataclass(frozen=True)
class ThisProcess:
    workshop: Workshop
    snapshots: Path
    progress: Progress
    side_by_side: ClassVar[bool] = False

    def run(
        self, name: str, task: Task[T], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Callable[[], T]]]:
        for job in jobs:
            progress = prefixed(self.progress, name_of(job))
            progress(name, 0.0)
            yield job, partial(task, self.workshop, job, self.snapshots, progress)


def in_jobs(recipes: Mapping[str, Recipe]) -> list[Job]:
    jobs: dict[object, dict[str, Recipe]] = {}
    for label, recipe in recipes.items():
        views = (recipe.size, recipe.crop, recipe.batch, recipe.seed)
        alike = (recipe.backbone, recipe.pretrained, *views)
        jobs.setdefault(alike if recipe.frozen else label, {})[label] = recipe
    return list(jobs.values())


def name_of(job: Job) -> str:
    return next(iter(job)) if len(job) == 1 else f"{len(job)} designs"


def seconds_per_step(workshop: Workshop, job: Job, snapshots: Path, progress: Progress) -> float:
    return workshop.seconds_per_step(list(job.values()))


def train(workshop: Workshop, job: Job, snapshots: Path, progress: Progress) -> Outcome:
    """A design that diverges drops out, and the rest of its job start again."""
    outcome, left = Outcome(), dict(job)
    while left:
        outcome.snapshot = f"{digest(workshop.inputs, left)}.safetensors"
        snapshot = snapshots / outcome.snapshot
        try:
            detectors, fitted = workshop.fit(list(left.values()), snapshot, progress)
        except Diverged as error:
            label = list(left)[error.index]
            outcome.divergences[label] = str(error), workshop.last_good(error, left.pop(label))
            continue
        for (label, recipe), detector in zip(left.items(), detectors, strict=True):
            manifest = workshop.describe(recipe, fitted.steps)
            outcome.checkpoints[label] = pack(detector.state_dict(), manifest)
        break
    return outcome
