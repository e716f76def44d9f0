"""A run's state, saved as it goes so that it can be continued."""

from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from safetensors.torch import load

from edgedet.errors import InputError, gist
from edgedet.models.checkpoint import pack, read_record
from edgedet.records import Stored
from edgedet.storage import write_whole
from edgedet.training.learner import Learner, under
from edgedet.training.team import Team

# A kill costs a tenth of the run so far, but within these times.
SHARE_AT_RISK = 0.1
SECONDS_BETWEEN = (2.0, 60.0)
# And saving takes at most this share of the run, however slow the disk.
SHARE_SAVING = 0.02


class Position(Stored):
    """How far a run has got."""

    remedy = "Remove it to train from the start."
    format: str = "edgedet-snapshot"
    steps: int = 0
    seconds: float = 0.0
    planned_steps: int | None = None
    smoothed_loss: float = 0.0


class Snapshots:
    def __init__(self, path: Path, learners: Sequence[Learner], team: Team) -> None:
        self._path, self._learners, self._team = path, learners, team
        self._last, self._cost = monotonic(), 0.0

    def restore(self) -> Position | None:
        saved = None
        if self._team.leads and self._path.exists():
            saved = read_record(self._path, Position), self._path.read_bytes()
        if (saved := self._team.from_leader(saved)) is None:
            return None
        position, content = saved
        try:
            tensors = load(content)
            for index, learner in enumerate(self._learners):
                learner.recall(under(str(index), tensors))
        except RuntimeError as error:
            raise InputError(
                f"{self._path} does not fit this run ({gist(error)}). {Position.remedy}"
            ) from error
        return position

    def is_due(self, seconds: float) -> bool:
        least, most = SECONDS_BETWEEN
        wait = max(min(SHARE_AT_RISK * seconds, most), least, self._cost / SHARE_SAVING)
        return monotonic() - self._last >= wait

    def save(self, position: Position) -> None:
        if self._team.leads:
            start = monotonic()
            tensors = {
                f"{index}/{name}": each
                for index, learner in enumerate(self._learners)
                for name, each in learner.memory().items()
            }
            write_whole(self._path, pack(tensors, position))
            self._last = monotonic()
            self._cost = self._last - start
