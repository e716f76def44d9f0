"""Scratch folders, where results are made before they are renamed into place.

A run holds a lock on its own. The system frees that when the run dies, so the next one can tell
abandoned work, which it takes over, from work in progress, which it leaves alone.
"""

import errno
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
_RACES, _MOST_RACES = (FileExistsError, FileNotFoundError), 100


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
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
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


def was_begun(home: Path, name: str, key: str | None) -> bool:
    return key is not None and (home / f"{name}.{key}{UNFINISHED}").is_dir()


def unfinished_folders(home: Path, name: str = "") -> list[Path]:
    """The folder results that other runs have begun in `home`, as far as they have got."""
    return sorted(home.glob(f"{glob.escape(name)}*{UNFINISHED}/{_WORK}/{RESULT}"))


@contextmanager
def turn_in(folder: Path) -> Iterator[None]:
    """One run at a time moves a result into a folder."""
    with _held(folder / f".turn{UNFINISHED}", wait=True):
        yield


def _claim(stack: ExitStack, home: Path, name: str) -> Path:
    numbers = count(1)
    while True:
        number = next(numbers)
        folder = home / f"{name}{f'-{number}' if number > 1 else ''}{UNFINISHED}"
        # A run that is just ending may remove the folder while this one makes it.
        with suppress(Timeout, *_RACES if number < _MOST_RACES else ()):
            folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as claim:
                claim.callback(_remove_empty, [folder])
                claim.enter_context(_held(folder / "lock", wait=False))
                stack.push(claim.pop_all())
                return folder


@contextmanager
def _held(file: Path, wait: bool) -> Iterator[None]:
    with FileLock(file, blocking=wait):
        try:
            yield
        finally:
            # While it is held, so that a waiting run starts over. Windows removes it on release.
            with suppress(OSError):
                file.unlink()


def _remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
