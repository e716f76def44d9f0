"""How long training lasts, and the learning rate along the way."""

import math
from dataclasses import dataclass

from edgedet import defaults
from edgedet.recipe import Recipe

WARM_UP_STEPS = 50
FINAL_RATE = 0.02


@dataclass
class Schedule:
    """Warm up, hold to half-way, then decay linearly.

    Nothing in the first half depends on the run's length. So a run by the clock can fix its step
    count when half the time is gone, and still equal a run that was given that count.
    """

    steps: int | None
    seconds: float

    @classmethod
    def of(cls, recipe: Recipe, images: int) -> "Schedule":
        steps = math.ceil(recipe.epochs * images / recipe.batch) if recipe.epochs else recipe.steps
        return cls(steps, 60 * (recipe.minutes or defaults.MINUTES))

    def advance(self, steps_done: int, elapsed: float) -> float:
        """The share of the run that is over."""
        if self.steps is None and elapsed >= self.seconds / 2:
            self.steps = 2 * steps_done
        return elapsed / self.seconds if self.steps is None else steps_done / self.steps

    def rate(self, step: int) -> float:
        """The factor on the learning rate at a step, counted from 0."""
        decay = 1.0 if self.steps is None else min(1.0, max(2 - 2 * step / self.steps, FINAL_RATE))
        return min(1.0, (step + 1) / WARM_UP_STEPS) * decay
