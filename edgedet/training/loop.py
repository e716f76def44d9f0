"""The optimisation loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from edgedet.datasets.dataset import Split
from edgedet.models.detector import Detector
from edgedet.progress import Progress
from edgedet.training.batches import stream
from edgedet.training.device import Device
from edgedet.training.divergence import Diverged, Trail, is_finite
from edgedet.training.learner import Learner
from edgedet.training.schedule import Schedule
from edgedet.training.snapshots import Position, Snapshots
from edgedet.training.statistics import measuring_batch_norm
from edgedet.training.team import Team

STATISTICS_BATCHES = 64


@dataclass(frozen=True)
class Fitted:
    steps: int
    seconds: float
    resumed_at: int  # the step


class Trainer:
    """Teaches one detector from each batch, or several that have the same frozen backbone.

    A step depends only on the weights, the optimiser and its number, so a run can go on from any.
    """

    def __init__(
        self, learners: Sequence[Learner], split: Split, device: Device, team: Team, steps: int = 0
    ) -> None:
        self.learners, self.device, self.team, self.steps = learners, device, team, steps
        self.recipe = learners[0].recipe
        self.batches = stream(split, self.recipe, device, team, first_step=steps)
        # A checkpoint's neck was trained on the gains that it has.
        if self.recipe.init is None and steps == 0:
            first = next(self.batches)
            for detector in self.detectors:
                detector.backbone.level_out(detector.input(first[0]))
            self.batches = chain([first], self.batches)
        self._losses = [team.averaging(each) for each in learners]
        self._trails = [Trail(each) for each in self.detectors]

    @property
    def detectors(self) -> list[Detector]:
        return [each.detector for each in self.learners]

    def step(self, rate: float) -> float:
        """The mean loss."""
        images, targets = next(self.batches)
        losses = []
        for index, maps in enumerate(self._frozen_maps(images)):
            self._trails[index].mark(self.steps)
            seed = np.random.SeedSequence([self.recipe.seed, self.steps, self.team.rank])
            torch.default_generator.manual_seed(int(seed.generate_state(1)[0]))
            loss = self._losses[index](images, targets, maps)
            # Every process must see a failure, or the rest would wait for its gradients.
            (mean,) = self.team.mean([loss.item()])
            if not math.isfinite(mean):
                raise self._diverged(index, f"the loss is {mean}")
            if not self.learners[index].descend(loss, rate):
                raise self._diverged(index, "the gradients are not finite")
            losses.append(mean)
        self.steps += 1
        return sum(losses) / len(losses)

    def finish(self) -> None:
        """Leave the running average of the weights in each detector."""
        for learner in self.learners:
            learner.adopt_average()
        # On augmented batches, as in training: plain padded images cost 0.02 mAP on aquarium.
        with measuring_batch_norm(*self.detectors) as stale:
            count = min(self.steps, STATISTICS_BATCHES) if stale else 0
            for images, _ in islice(self.batches, count):
                for detector, maps in zip(self.detectors, self._frozen_maps(images), strict=True):
                    detector.from_maps(maps or detector.features(images))
        for index, detector in enumerate(self.detectors):
            if not is_finite(detector):
                raise self._diverged(index, "the weights are not finite")

    @torch.no_grad()
    def _frozen_maps(self, images: Tensor) -> Sequence[list[Tensor] | None]:
        """Each detector's, from one pass. All end at the same stride, so the longest has all."""
        if not self.recipe.frozen:
            return [None]
        counts = [len(each.backbone.levels) for each in self.detectors]
        with self.device.mixed_precision():
            maps = self.detectors[counts.index(max(counts))].features(images)
        return [maps[-count:] for count in counts]

    def _diverged(self, index: int, cause: str) -> Diverged:
        return Diverged(
            f"Training diverged at step {self.steps + 1}: {cause}. "
            f"Try a --learning-rate below {self.recipe.learning_rate:g}.",
            index,
            self._trails[index].last_good,
        )


def fit(
    learners: Sequence[Learner],
    split: Split,
    device: Device,
    team: Team,
    snapshot: Path,
    progress: Progress,
) -> Fitted:
    """Train from the start, or from the `snapshot` file that an earlier try left."""
    recipe, snapshots = learners[0].recipe, Snapshots(snapshot, learners, team)
    schedule = Schedule.of(recipe, len(split.samples))
    start = snapshots.restore() or Position(planned_steps=schedule.steps)
    schedule.steps = start.planned_steps
    trainer = Trainer(learners, split, device, team, start.steps)
    seconds, loss = start.seconds, start.smoothed_loss
    began = perf_counter() - seconds
    while trainer.steps != schedule.steps:
        loss += (trainer.step(schedule.rate(trainer.steps)) - loss) / min(trainer.steps, 50)
        (seconds,) = team.mean([perf_counter() - began])  # so that all agree when time is up
        done = schedule.advance(trainer.steps, seconds)
        for learner in learners:
            learner.update_average(trainer.steps, is_last=done >= 1)
        if done >= 1 or snapshots.is_due(seconds):
            snapshots.save(
                Position(
                    steps=trainer.steps,
                    seconds=seconds,
                    planned_steps=schedule.steps,
                    smoothed_loss=loss,
                )
            )
        epoch = trainer.steps * recipe.batch / len(split.samples)
        progress("Training", done, f"epoch {epoch:.1f}, loss {loss:.2f}")
    trainer.finish()
    return Fitted(trainer.steps, seconds, start.steps)
