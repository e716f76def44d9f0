"""Worker processes that end with their parent."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager


@contextmanager
def worker_pool(processes: int) -> Iterator[Executor]:
    """Each has one thread for its arithmetic. If the block fails, they are stopped at once."""
    # Unlike the standard library's workers, loky's do not run the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        processes, initializer=_follow, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
    )
    try:
        yield pool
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
