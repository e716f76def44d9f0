"""Where the images that a COCO file names are."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from posixpath import commonpath
from urllib.parse import unquote

from edgedet.datasets.layout import (
    IMAGE_FOLDERS,
    SPLIT_WORDS,
    dataset_folder,
    split_of,
)
from edgedet.datasets.tree import Tree, is_within, name_of, parent, parts_of, stem
from edgedet.images import IMAGE_SUFFIXES

_SPLIT_WORD = re.compile("|".join(SPLIT_WORDS), re.IGNORECASE)  # a quick test, among many images


def locate_images(file: str, split: str, names: Sequence[str], tree: Tree) -> list[str | None]:
    """The path of each image that a file names, under the one reading that finds the most."""
    found = _located(names, _image_folders(file, split, [], tree), tree)
    if not any(found) and (only := _only_image_folder(file, split, tree)):
        return _located(names, _image_folders(file, split, only, tree), tree)
    return found


def _located(names: Sequence[str], bases: list[str], tree: Tree) -> list[str | None]:
    best: list[str | None] = [None] * len(names)
    for paths in _spellings(names):
        written = {path[:-1] for path in paths}
        for base in dict.fromkeys(bases):
            folders = {each: tree.follow(base, each) for each in written}
            if not any(folders.values()):
                continue
            found = [(at := folders[path[:-1]]) and tree.find(at, path[-1]) for path in paths]
            if all(found):
                return found
            best = max(best, found, key=lambda each: sum(map(bool, each)))
    return best


def _spellings(names: Sequence[str]) -> Iterator[list[tuple[str, ...]]]:
    """As written, then with ever fewer folders while none collide, then as from a URL."""
    plain = [unquote(name) for name in names]
    for spelling in [names] if plain == names else [names, plain]:
        whole = [tuple(parts_of(name) or [""]) for name in spelling]
        distinct = len(set(whole))
        yield whole
        for depth in range(min(max(map(len, whole)) - 1, 8), 0, -1):
            if len(set(tails := [path[-depth:] for path in whole])) == distinct:
                yield tails


def _only_image_folder(file: str, split: str, tree: Tree) -> list[str]:
    """The one that holds all images below a file's dataset, with the folders on the way to it."""
    home = dataset_folder(parent(file))
    folders = set(map(parent, tree.files(home, IMAGE_SUFFIXES))) - {home}
    way, folder = [], commonpath(folders or [home])
    while folder.startswith(f"{home}/"):
        way.append(folder)
        folder = parent(folder)
    return [each for each in way if split_of(each, home) in (None, split)]


def _image_folders(file: str, split: str, more: list[str], tree: Tree) -> list[str]:
    """Most specific first, since splits often reuse file names."""
    here = parent(file)
    bases = [
        base
        for folder in (here, parent(here))
        for base in (folder, *(tree.find(folder, name) for name in IMAGE_FOLDERS))
        if base
    ] + more
    own_name = stem(file).removeprefix("instances_")
    named = [
        folder.as_posix()
        for base in bases
        for name in sorted(tree.names(base), key=lambda name: name != own_name)
        if name == own_name
        or (_SPLIT_WORD.search(name) and split_of(name.lower().replace("images", " ")) == split)
        if (folder := Path(base, name)).is_dir()
    ]
    within = [f"{folder}/images" for folder in named]
    beside = [base for base in bases if is_within(base, here)]
    # A file in its split's own folder describes the images there.
    return [*(beside if split_of(name_of(here)) == split else []), *named, *within, *bases]
