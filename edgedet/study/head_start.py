"""Exporting uses one core, so a study of many designs spreads that over processes.

It is only a head start. The study then goes through the same steps, finds most of them done, and
reports any that fail.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed

from edgedet.host import this_host
from edgedet.processes import worker_pool
from edgedet.progress import Progress

# Each process must first import torch, which takes as long as an export, and a gigabyte.
TASKS_PER_PROCESS = 2
MOST_PROCESSES = 4


def head_start(name: str, tasks: Sequence[Callable[[], object]], progress: Progress) -> None:
    processes = min(this_host().cores, MOST_PROCESSES, len(tasks) // TASKS_PER_PROCESS)
    if processes < 2:
        return
    with worker_pool(processes) as pool:
        progress(name, 0.0)
        for done, _ in enumerate(as_completed([pool.submit(task) for task in tasks]), 1):
            progress(name, done / len(tasks))
