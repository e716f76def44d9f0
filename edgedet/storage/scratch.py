"""Scratch folders, where results are made before they are renamed into place.

A run holds a lock on its own. The system frees that when the run dies, so the next one can tell
abandoned work, which it takes over, from work in progress, which it leaves alone.
"""

import glob
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from edgedet.errors import InputError
from edgedet.storage.files import files_in

UNFINISHED = ".unfinished"
RESULT = "result"
_WORK = "work"


@contextmanager
def scratch_folder(home: Path, name: str, key: str | None) -> Iterator[Path]:
    """With a `key`, what is in it outlives a failure, and awaits the next run with that key."""
    with ExitStack() as stack:
        missing = [folder for folder in (home, *home.parents) if not folder.exists()]
        stack.callback(_remove_empty, missing)
        try:
            work = _claim(stack, home, f"{name}.{key}" if key else name) / _WORK
            if key is None:
                shutil.rmtree(work, ignore_errors=True)
            work.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write to {home} ({error.strerror}). Choose another place with --out."
            ) from error
        is_kept = False
        try:
            yield work
        except BaseException as error:
            if is_kept := key is not None and bool(files_in(work)):
                # What add_note does from Python 3.11 on.
                vars(error).setdefault("__notes__", []).append(
                    f"The work so far is kept in {work.parent}. The same command continues it."
                )
            raise
        finally:
            if not is_kept:
                shutil.rmtree(work, ignore_errors=True)


def unfinished_folders(home: Path, name: str = "") -> list[Path]:
    """The folder results that other runs have begun in `home`, as far as they have got."""
    return sorted(home.glob(f"{glob.escape(name)}*{UNFINISHED}/{_WORK}/{RESULT}"))


@contextmanager
def turn_in(folder: Path) -> Iterator[None]:
    """One run at a time moves a result into a folder."""
    with _held(folder / UNFINISHED, wait=True):
        yield


def _claim(stack: ExitStack, home: Path, name: str) -> Path:
    numbers = count(1)
    while True:
        number = next(numbers)
        folder = home / f"{name}{f'-{number}' if number > 1 else ''}{UNFINISHED}"
        with suppress(Timeout):
            stack.enter_context(_held(folder, wait=False))
            return folder


@contextmanager
def _held(folder: Path, wait: bool) -> Iterator[None]:
    """The folder is made, and removed again if nothing was left in it."""
    file = folder / "lock"
    lock = FileLock(file, blocking=wait)
    while not lock.is_locked:
        try:
            lock.acquire()
        except FileNotFoundError:
            # Its last holder has just removed the folder. If that was not why, this raises.
            folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        # While it is held, so that a waiting run starts over. Windows removes it on release.
        with suppress(OSError):
            file.unlink()
        lock.release()
        _remove_empty([folder])


def _remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
