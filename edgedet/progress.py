"""How long jobs tell a caller where they are, since the library itself prints nothing."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    def __call__(self, task: str, done: float, detail: str = "") -> None:
        """`done` runs from 0 to 1 within each task."""


def silent(task: str, done: float, detail: str = "") -> None:
    """The default: tell nobody."""


def track(items: Sequence[T], task: str, progress: Progress) -> Iterator[T]:
    for index, item in enumerate(items):
        progress(task, index / len(items))
        yield item
    progress(task, 1.0)


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda task, done, detail="": progress(f"{prefix}: {task}", done, detail)
