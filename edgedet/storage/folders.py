"""Replacing a result of many files, in a folder that may be a mount point or hold a user's own.

One rename commits the new result, into a subfolder. Its files then move up one by one, and if a
kill stops that, whoever next opens the folder finishes it.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from edgedet.storage.files import files_in
from edgedet.storage.scratch import UNFINISHED, turn_in

_ARRIVING = f".arriving{UNFINISHED}"


def replace_files(new: Path, folder: Path, index: str) -> None:
    """The caller has its turn in the folder. `index` lists a result's files."""
    new.rename(folder / _ARRIVING)
    finish_arrival(folder, index)


def settle(folder: Path, index: str) -> None:
    """Before reading a result, which may be half-way through being replaced."""
    if (folder / _ARRIVING).is_dir():
        with turn_in(folder):
            finish_arrival(folder, index)


def finish_arrival(folder: Path, index: str) -> None:
    new = folder / _ARRIVING
    if (new / index).is_file():
        for name in files_listed(folder, index) - set(_names(new / index)) - {index}:
            (folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()
        for name in sorted(files_in(new), key=lambda name: name == index):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).replace(folder / name)
    shutil.rmtree(new, ignore_errors=True)


def files_listed(folder: Path, index: str) -> set[str]:
    """Those that are there. An index cannot claim what lies outside its folder."""
    if not (folder / index).is_file():
        return set()
    paths = {name: (folder / name).resolve() for name in (index, *_names(folder / index))}
    home = folder.resolve()
    return {name for name, path in paths.items() if path.is_relative_to(home) and path.is_file()}


def _names(index: Path) -> list[str]:
    return list(json.loads(index.read_bytes())["files"])
