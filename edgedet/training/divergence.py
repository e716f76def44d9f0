"""When the numbers stop being finite: the cause, and the last weights that were sound."""

from collections import deque
from dataclasses import dataclass

from torch import Tensor, nn

from edgedet.errors import EdgedetError

COPY_EVERY = 16


@dataclass(frozen=True)
class Weights:
    steps: int
    tensors: dict[str, Tensor]


class Diverged(EdgedetError):
    """`index` says which of the detectors in training it was."""

    def __init__(self, message: str, index: int = 0, last_good: Weights | None = None) -> None:
        super().__init__(message)
        self.index, self.last_good = index, last_good


class Trail:
    """Recent copies of a model. The newest is not yet trusted: it may be what fails next."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._copies: deque[Weights] = deque(maxlen=2)

    def mark(self, steps: int) -> None:
        if steps and (steps % COPY_EVERY == 0 or len(self._copies) < 2):
            state = self._model.state_dict()
            self._copies.append(Weights(steps, {key: each.clone() for key, each in state.items()}))

    @property
    def last_good(self) -> Weights | None:
        return self._copies[0] if len(self._copies) == 2 else None


def is_finite(model: nn.Module) -> bool:
    return all(each.isfinite().all() for each in model.state_dict().values())
