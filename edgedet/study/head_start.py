"""Exporting uses one core, so a study of many designs spreads that over processes.

It is only a head start. The study then goes through the same steps, finds most of them done, and
reports any that fail.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed

from joblib.externals.loky import ProcessPoolExecutor

from edgedet.host import this_host
from edgedet.progress import Progress

# Each process must first import torch, which takes as long as an export, and a gigabyte.
TASKS_PER_PROCESS = 2
MOST_PROCESSES = 4


def head_start(name: str, tasks: Sequence[Callable[[], object]], progress: Progress) -> None:
    processes = min(this_host().cores, MOST_PROCESSES, len(tasks) // TASKS_PER_PROCESS)
    if processes < 2:
        return
    pool = ProcessPoolExecutor(
        processes, initializer=_follow, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
    )
    try:
        progress(name, 0.0)
        for done, _ in enumerate(as_completed([pool.submit(task) for task in tasks]), 1):
            progress(name, done / len(tasks))
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never write on once it has been killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
