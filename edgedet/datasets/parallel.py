"""Work on many files at once, with results in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from edgedet.host import this_host
from edgedet.processes import worker_pool
from edgedet.quiet import quietly

T = TypeVar("T")
R = TypeVar("R")
MOST_WORKERS = 8
WORTH_PROCESSES = 10_000  # small files, which take about as long to parse as workers to start


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """For hashing and decoding, which release the GIL. Few items are in flight at a time."""
    waiting = iter(items)
    with ThreadPoolExecutor(MOST_WORKERS) as pool:
        while batch := list(islice(waiting, 256)):
            yield from pool.map(work, batch)


def in_processes(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """For parsing, which holds the GIL. Workers start at once, so the caller can do more."""
    if len(items) < WORTH_PROCESSES:
        return iter(_do(work, items))

    def results() -> Iterator[Any]:
        with worker_pool(min(this_host().cores, MOST_WORKERS)) as pool:
            batches = (items[start : start + 1000] for start in range(0, len(items), 1000))
            futures = [pool.submit(_do, work, batch) for batch in batches]
            yield None
            for future in futures:
                yield from future.result()

    next(started := results())
    return started


def _do(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with quietly():
        return list(map(work, items))
