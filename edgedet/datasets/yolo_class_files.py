"""Which list of classes each folder of YOLO labels follows, where several files give one."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import chain

from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, is_within, parent
from edgedet.datasets.yolo_config import (
    CONFIG_SUFFIXES,
    Config,
    Names,
    configs_in,
    homes,
    names_files_in,
    read_config,
    read_names,
)


def names_by_folder(
    folders: dict[str, str],
    ids_in: Callable[[Collection[str]], set[int]],
    root: str,
    config: Config,
    tree: Tree,
    problems: list[Problem],
) -> dict[str, Names]:
    """`folders` maps those of labels to those of their images; `ids_in` gives the ids in use."""
    files_of = _class_files(folders, root, config, tree)
    users: dict[str, list[str]] = {}
    for folder, files in files_of.items():
        for file in files:
            users.setdefault(file, []).append(folder)

    @cache
    def read(file: str) -> Names:
        if file.lower().endswith(CONFIG_SUFFIXES):
            return read_config(file, tree, []).names
        names = read_names(file)
        if config.names and not config.names_file and config.names in (names, _packed(names)):
            return config.names
        return _past_blank_lines(names, file, lambda: ids_in(users[file]), problems)

    if config.names:
        own, names = config.names_file or config.file, config.names
        if config.names_file:
            names = _past_blank_lines(names, own, lambda: ids_in(folders), problems)
        problems += _repeated(names, own)
        for file, its_folders in users.items():
            is_shared = len(its_folders) == len(folders)
            if not (is_shared and config.is_chosen):
                # The whole set's classes may have been renamed, but a part's must be the same.
                known = set(names.values())
                rival = {id_: x for id_, x in read(file).items() if x in known or not is_shared}
                problems += _disagreement(rival, file, names, own)
        return dict.fromkeys(folders, names)

    chosen = {}
    for folder, files in files_of.items():
        if files := [file for file in files if read(file)]:
            # labelImg adds classes as they are met, so an older list may be shorter.
            chosen[folder] = longest = max(files, key=lambda file: len(read(file)))
            for file in files:
                problems += _disagreement(read(file), file, read(longest), longest)
    files = list(dict.fromkeys(chosen.values()))
    if not files:
        message = "No data.yaml, classes.txt or .names file names its classes. Add one."
        problems.append(Problem("no names", root, message))
        numbered = {id_: str(id_) for id_ in ids_in(folders)}
        return dict.fromkeys(folders, numbered)

    problems += [each for file in files for each in _repeated(read(file), file)]
    if any(read(file) != read(files[0]) for file in files):
        message = "It has no class file, and those of the other folders differ. Add its own."
        problems += [Problem("ambiguous", x, message) for x in folders if x not in chosen]
    return {folder: read(chosen.get(folder, files[0])) for folder in folders}


def _class_files(
    folders: dict[str, str], root: str, config: Config, tree: Tree
) -> dict[str, list[str]]:
    """For each folder of labels, those on the way to it that `config` does not replace."""

    @cache
    def files_in(folder: str) -> list[str]:
        is_replaced = config.names and is_within(parent(config.file), folder)
        lists = [] if folder == parent(config.names_file) else names_files_in(folder, tree)
        configs = [] if is_replaced else configs_in(folder, tree)
        return [*lists, *(read_config(x, tree, []).names_file or x for x in configs)]

    def places(labels: str, images: str) -> list[str]:
        return [labels, images, *_above(labels, root), *homes(labels), *homes(root)]

    return {
        labels: list(dict.fromkeys(chain(*map(files_in, places(labels, images)))))
        for labels, images in folders.items()
    }


def _above(folder: str, root: str) -> Iterator[str]:
    while (folder := parent(folder)).startswith(f"{root}/"):
        yield folder


def _packed(names: Names) -> Names:
    return dict(enumerate(names.values()))


def _past_blank_lines(
    by_line: Names, file: str, ids: Callable[[], set[int]], problems: list[Problem]
) -> Names:
    """Some tools count a blank line as a class and some skip it, so only the labels can tell."""
    packed = _packed(by_line)
    if file.lower().endswith(".json"):  # it states its ids
        return by_line
    if packed == by_line or not (used := ids()) <= by_line.keys():
        return packed
    if not used <= packed.keys():
        return by_line
    if unclear := [id_ for id_ in sorted(used) if packed[id_] != by_line[id_]]:
        id_, blank = unclear[0], min(packed.keys() - by_line.keys())
        message = (
            f"It is blank, so class {id_} could be {by_line[id_]} or {packed[id_]}. "
            "Remove the line, or write a name on it."
        )
        problems.append(Problem("ambiguous", file, message, blank + 1))
    return packed


def _disagreement(names: Names, file: str, others: Names, other_file: str) -> Iterator[Problem]:
    """The first, if any."""
    id_of = {name: id_ for id_, name in others.items()}
    for id_, name in names.items():
        if others.get(id_) != name and (name in id_of or id_ in others):
            theirs = f"it {id_of[name]}" if name in id_of else f"that {others[id_]}"
            message = (
                f"It makes {name} class {id_}, but {other_file} makes {theirs}. "
                "Correct or remove the one that the labels do not follow."
            )
            yield Problem("ambiguous", file, message)
            return


def _repeated(names: Names, file: str) -> Iterator[Problem]:
    for name, times in Counter(names.values()).items():
        if times > 1:
            message = f"{times} classes are named {name}. Rename them if they differ."
            yield Problem("repeated name", file, message)
