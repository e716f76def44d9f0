"""Where a result goes, and what it may replace.

Both context managers check their destination on entry, so a bad `--out` fails before any work.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from edgedet.errors import InputError
from edgedet.records import Stored
from edgedet.storage.files import PathLike, files_in, flush
from edgedet.storage.folders import files_listed, finish_arrival, replace_files, settle
from edgedet.storage.scratch import RESULT, UNFINISHED, scratch_folder, turn_in, was_begun

_NOT_CONTENT = (UNFINISHED, ".DS_Store", "Thumbs.db", ".gitkeep")


@dataclass
class Draft:
    path: Path  # write here
    scratch: Path  # for anything else, which is dropped when the result is done
    # It moves here when the block ends without an error. A default name may then gain a number.
    destination: Path


@contextmanager
def new_file(
    out: PathLike | None,
    default: Path,
    is_replaceable: Callable[[Path], bool],
    resume_key: str | None = None,
) -> Iterator[Draft]:
    """A run with a `resume_key` finds the scratch folder as the last such run left it."""

    def check(path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a {default.suffix} file for the result.")
        # An empty file holds nothing to lose, and is how mktemp hands a name to a script.
        if path.exists() and not (path.is_file() and (_is_empty(path) or is_replaceable(path))):
            raise _not_ours(path)

    wanted = default if out is None else Path(out)
    if out is not None:
        check(wanted)
    with scratch_folder(wanted.parent, wanted.name, resume_key) as scratch:
        draft = Draft(scratch / f"{RESULT}{wanted.suffix}", scratch, wanted)
        yield draft
        flush(draft.path)
        with turn_in(wanted.parent):
            if out is None:
                draft.destination = _free_name(default, default.suffix)
            check(draft.destination)
            draft.path.replace(draft.destination)


@contextmanager
def new_folder(
    out: PathLike | None,
    default: Path,
    index: str,
    record: type[Stored],
    resume_key: str | None = None,
) -> Iterator[Draft]:
    """A result of many files, which its `index` file, a `record`, lists under `files`."""
    wanted = default if out is None else Path(out)
    home, name = wanted.parent, wanted.resolve().name
    if out is not None:
        settle(wanted, index)
        _earlier_files(wanted, index, record)
        # An existing folder may be a mount point, so only its inside is sure to share its disk.
        if wanted.is_dir() and not was_begun(home, name, resume_key):
            home = wanted
    with scratch_folder(home, name, resume_key) as scratch:
        draft = Draft(scratch / RESULT, scratch, wanted)
        draft.path.mkdir(exist_ok=True)
        yield draft
        names = files_in(draft.path)
        for file in names:
            flush(draft.path / file)
        if home != wanted or out is None:
            with turn_in(home):
                if out is None:
                    draft.destination = _free_name(default, "")
                if not draft.destination.exists():
                    draft.path.rename(draft.destination)
                    return
        with turn_in(wanted):
            finish_arrival(wanted, index)
            for file in set(names) - _earlier_files(wanted, index, record):
                if any(each.is_file() for each in (wanted / file).parents):
                    raise _not_ours((wanted / file).parent)
                if os.path.lexists(wanted / file):
                    raise _not_ours(wanted / file)
            replace_files(draft.path, wanted, index)


def opens_with(read: Callable[[Path], object]) -> Callable[[Path], bool]:
    """A test for `new_file`: an earlier result is a file that its reader accepts."""

    def opens(path: Path) -> bool:
        with suppress(InputError):
            read(path)
            return True
        return False

    return opens


def require_outside(source: Path, out: PathLike | None) -> None:
    if out is not None and source.resolve().is_relative_to(Path(out).resolve()):
        raise InputError(f"{source} lies in {out}, which would replace it. Choose another --out.")


def _free_name(wanted: Path, suffix: str) -> Path:
    stem = wanted.name.removesuffix(suffix)
    numbered = (wanted.with_name(f"{stem}-{number}{suffix}") for number in count(2))
    return next(path for path in chain([wanted], numbered) if not os.path.lexists(path))


def _earlier_files(folder: Path, index: str, record: type[Stored]) -> set[str]:
    """The files of the earlier result in `folder`. Refuses a folder that is someone else's."""
    if not folder.exists():
        return set()
    if folder.is_dir() and all(entry.name.endswith(_NOT_CONTENT) for entry in folder.iterdir()):
        return set()
    if not opens_with(record.read)(folder / index):
        raise _not_ours(folder)
    return files_listed(folder, index)


def _is_empty(path: Path) -> bool:
    return path.stat().st_size == 0


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} exists and is not an earlier result of this command, so it will not be replaced. "
        "Choose another name, or remove it."
    )
