"""Keeping engines that are loaded together out of each other's way."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from edgedet.deploy.engine import Engine
from edgedet.host.cgroup import memory_limit

MOST_BYTES = 2 * 2**30
SHARE_OF_MEMORY = 1 / 4
# A runtime keeps repacked weights beside the file's, and one arena for the activations.
BYTES_PER_STORED_BYTE = 4
BYTES_PER_PIXEL = 512
# ONNX Runtime's workers spin for about 50 ms after a call, PyTorch's for 10.
LONGEST_SPIN_SECONDS = 0.1
THREADS = Path("/proc/self/task")

T = TypeVar("T")


def in_groups(items: Iterable[T], engine_of: Callable[[T], Engine]) -> Iterator[list[T]]:
    """Runs of engines that fit in memory together. One that is too large is alone."""
    room, used = _room(), 0
    group: list[T] = []
    for item in items:
        size = _loaded_bytes(engine_of(item))
        if group and used + size > room:
            yield group
            group, used = [], 0
        group.append(item)
        used += size
    yield group


def wait_for_idle_threads() -> None:
    """The last engine's workers would otherwise spin against the next one's."""
    deadline = time.perf_counter() + LONGEST_SPIN_SECONDS
    while time.perf_counter() < deadline and not (THREADS.exists() and _running_threads() <= 1):
        time.sleep(0.0005)


def _running_threads() -> int:
    """With the one that asks."""
    states = []
    for thread in THREADS.iterdir():
        with suppress(OSError):  # It has just ended.
            states.append((thread / "stat").read_bytes().rpartition(b")")[2].split()[0])
    return states.count(b"R")


def _room() -> float:
    limits = [memory_limit() or math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(MOST_BYTES, SHARE_OF_MEMORY * min(limits))


def _loaded_bytes(engine: Engine) -> int:
    """An estimate, on the high side."""
    stored = sum((engine.folder / name).stat().st_size for name in engine.manifest.files)
    pixels = math.prod(engine.manifest.model.input_shape[:3])
    return BYTES_PER_STORED_BYTE * stored + BYTES_PER_PIXEL * pixels
