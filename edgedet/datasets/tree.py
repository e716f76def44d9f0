"""Finding a dataset's files. Paths are strings with `/`, since 240,000 Paths take seconds."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgedet.images import walk


class Tree:
    """Lists each folder once, and matches names as Windows and macOS do."""

    def __init__(self) -> None:
        self._walks: dict[str, dict[str, list[str]]] = {}
        self._names: dict[str, list[str]] = {}
        self._listings: dict[str, dict[str, str]] = {}

    def files(self, folder: str, suffixes: tuple[str, ...], depth: int | None = None) -> list[str]:
        """Those in a folder, and in folders at most `depth` below it."""
        if folder not in self._walks:
            self._walks[folder] = {here.as_posix(): names for here, names in walk(Path(folder))}
        return [
            f"{here}/{name}"
            for here, names in self._walks[folder].items()
            if depth is None or here.count("/") - folder.count("/") <= depth
            for name in names
            if name.lower().endswith(suffixes)
        ]

    def names(self, folder: str) -> list[str]:
        if folder not in self._names:
            names = set(self._listing(folder).values())
            self._names[folder] = sorted(name for name in names if name[0] != ".")
        return self._names[folder]

    def find(self, folder: str, name: str) -> str | None:
        listing = self._listing(folder)
        found = listing.get(name) or listing.get(folded(name))
        return found and f"{folder}/{found}"

    def follow(self, folder: str, parts: Iterable[str]) -> str | None:
        """Where a path as written leads from a folder, if anywhere."""
        here: str | None = folder
        for part in parts:
            if here is not None and part != ".":
                is_root = part == "" or part.endswith(":")
                here = part if is_root else parent(here) if part == ".." else self.find(here, part)
        return here

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            try:
                names = os.listdir(f"{folder}/")  # noqa: PTH208
            except (OSError, ValueError):
                names = []
            loose: dict[str, str] = {}
            for name in names:
                key = folded(name)
                loose[key] = "" if key in loose else name  # it fits two, so it means neither
            exact = dict(zip(names, names, strict=True))
            self._listings[folder] = {key: name for key, name in loose.items() if name} | exact
        return self._listings[folder]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def parts_of(written: str) -> list[str]:
    """Of a path from any system. An absolute one starts with "", or with a drive."""
    first, *rest = written.strip().replace("\\", "/").split("/")
    return [first, *filter(None, rest)] if first or rest else []


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem(path: str) -> str:
    return name_of(path).rpartition(".")[0]


def unique_ids(files: Sequence[str], root: str) -> list[str]:
    """Files' stems, or more of their paths where stems repeat."""
    stems = [stem(file) for file in files]
    if len(set(stems)) == len(stems):
        return stems
    return [file.removeprefix(f"{root}/").rpartition(".")[0] for file in files]
