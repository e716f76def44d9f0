"""Training a study's designs alike: on the same batches, for the same number of steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from edgedet import defaults
from edgedet.errors import InputError
from edgedet.host import this_host
from edgedet.manifest import STUDY_INDEX, StudyManifest
from edgedet.models.checkpoint import read_manifest
from edgedet.recipe import Recipe
from edgedet.records import Stored, to_json
from edgedet.storage import digest, write_whole
from edgedet.study import jobs
from edgedet.study.jobs import Job, Workers
from edgedet.study.reuse import twins
from edgedet.study.work import DIVERGED, MODELS, Failure, Work
from edgedet.training.schedule import Schedule
from edgedet.training.workshop import Workshop

# What a screening takes of the full study's training.
SCREENING_TIME = 1 / 8
SCREENING_STEPS = 1 / 3


class _Pace(Stored):
    """How minutes became steps, which a second try must not work out afresh."""

    remedy = "Remove it."
    format: str = "edgedet-pace"
    setter: str | None = None  # a design in the job that trains by the clock
    steps: int | None = None


class Course:
    def __init__(
        self, work: Work, workshop: Workshop, recipes: Mapping[str, Recipe], screens: bool
    ) -> None:
        self._work, self._workshop, self._recipes = work, workshop, dict(recipes)
        self.snapshots, self._pace_file = work.scratch / "snapshots", work.scratch / "pace.json"
        self._pace = _Pace.read(self._pace_file) if self._pace_file.exists() else _Pace()
        recipe = next(iter(recipes.values()))
        steps = Schedule.of(recipe, len(workshop.training.samples)).steps
        self._minutes = (recipe.minutes or defaults.MINUTES) * (SCREENING_TIME if screens else 1)
        self._steps = max(1, round(steps * SCREENING_STEPS)) if steps and screens else steps
        self._steps = self._steps or self._pace.steps
        # Minutes mean the same only on the same machine.
        device = workshop.device.torch_device.type
        self.clock = None if steps else digest(self._minutes, device, this_host().cpu)

    def checkpoint(self, label: str) -> Path:
        return self._work.folder / MODELS / f"{label}.safetensors"

    @property
    def untrained(self) -> dict[str, Recipe]:
        return {key: x for key, x in self._recipes.items() if not self.checkpoint(key).exists()}

    def leave_out(self, label: str) -> None:
        del self._recipes[label]

    def borrow(self, studies: Sequence[Path]) -> list[str]:
        """Take what these have trained already, and return its labels.

        By the clock, the first of them to have any sets the steps, as its slowest design did.
        """
        borrowed = []
        for twin in twins([self._work.folder, *studies], self._recipes, self._workshop.inputs):
            # Its own hold wherever they were trained: equal steps matter more than the minutes.
            is_own = twin.checkpoint.is_relative_to(self._work.folder)
            if self._steps is None and (is_own or twin.clock == self.clock):
                self._steps = twin.steps
            if twin.steps == self._steps and twin.label in self.untrained:
                self._keep(twin.label, twin.checkpoint.read_bytes())
                borrowed.append(twin.label)
        return borrowed

    def train(self, workers: Workers) -> None:
        if not self.untrained:
            return
        self._workshop.check_images(self._work.progress)
        # Trying each one also finds a design that cannot work before time is spent on any.
        costs: list[tuple[Job, float]] = []
        for job, cost in workers.run("Trying", jobs.seconds_per_step, jobs.in_jobs(self.untrained)):
            with self._work.attempt(*job, fatal=(InputError,)):
                costs.append((job, cost() / len(job)))
        costs.sort(key=lambda each: (self._pace.setter in each[0], each[1]), reverse=True)
        queue = [job for job, _ in costs]

        if self._steps is None and queue and workers.side_by_side:
            # Waiting for the slowest would leave the other workers idle.
            self._steps = max(1, round(60 * self._minutes / costs[0][1]))
            self._save_pace(_Pace(steps=self._steps))
        while self._steps is None and queue:
            job = queue.pop(0)
            self._save_pace(_Pace(setter=next(iter(job))))
            self._run(workers, [job], minutes=self._minutes * len(job))
        self._run(workers, queue, steps=self._steps)

    def _run(self, workers: Workers, queue: Sequence[Job], **length: float | None) -> None:
        length = {"epochs": None, "minutes": None, "steps": None} | length
        queue = [{label: each.but(**length) for label, each in job.items()} for job in queue]
        for job, result in workers.run("Training", jobs.train, queue):
            with self._work.attempt(*job):
                outcome = result()
                for label, content in outcome.checkpoints.items():
                    self._keep(label, content)
                for label, (reason, last_good) in outcome.divergences.items():
                    self._fail(label, reason, last_good)
                (self.snapshots / outcome.snapshot).unlink(missing_ok=True)

    def _keep(self, label: str, content: bytes) -> None:
        index = StudyManifest(files=[], notes=[], clock=self.clock)
        write_whole(self._work.folder / STUDY_INDEX, to_json(index).encode())
        write_whole(self.checkpoint(label), content)
        self._steps = read_manifest(self.checkpoint(label)).recipe.steps

    def _fail(self, label: str, reason: str, last_good: bytes | None) -> None:
        if last_good is not None:
            name = f"{DIVERGED}/{label}-last-good.safetensors"
            write_whole(self._work.folder / name, last_good)
            reason += f" The last good weights are in the study's {name}."
        self._work.failures.append(Failure(row=label, reason=reason))

    def _save_pace(self, pace: _Pace) -> None:
        write_whole(self._pace_file, to_json(pace).encode())
