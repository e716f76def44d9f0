"""What the class ids in YOLO label files stand for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from edgedet.datasets.problems import Problem
from edgedet.datasets.table import LABEL, Table, ids_for
from edgedet.datasets.tree import Tree, parent
from edgedet.datasets.yolo_config import Config, Names, homes, names_file_in, read_names


def name_classes(
    tables: dict[str, Table], root: str, config: Config, tree: Tree, problems: list[Problem]
) -> list[str]:
    """Turn the tables' class ids into labels. Each folder may number its classes its own way."""
    folders = {
        parent(file): parent(image)
        for table in tables.values()
        for file, image in zip(table.files, table.images, strict=True)
    }
    used = np.unique(np.concatenate([[], *(each.rows[:, LABEL] for each in tables.values())]))
    names_of = _names_by_folder(folders, used.astype(int).tolist(), root, config, tree, problems)
    distinct = list({id(names): names for names in names_of.values()}.values())
    classes = list(dict.fromkeys(name for names in distinct for name in names.values()))
    label_of = {name: label for label, name in enumerate(classes)}
    number_of = {id(names): number for number, names in enumerate(distinct)}

    for split, table in tables.items():
        owners, ids = table.owners(), table.rows[:, LABEL].astype(np.intp)
        numbers = np.array([number_of[id(names_of[parent(file)])] for file in table.files])
        labels = np.empty_like(ids)
        for number in np.unique(numbers):
            lookup = np.full(max([*distinct[number], int(ids.max(initial=0))]) + 1, -1)
            lookup[list(distinct[number])] = [label_of[x] for x in distinct[number].values()]
            is_its = numbers[owners] == number
            labels[is_its] = lookup[ids[is_its]]
        for row in np.flatnonzero(labels < 0):
            message = (
                f"Class {ids[row]} has no name: {len(distinct[numbers[owners[row]]])} are named, "
                "counted from 0. Correct it, or name that class."
            )
            file, line = table.files[owners[row]], int(table.rows[row, -1])
            problems.append(Problem("malformed", file, message, line))
        table.rows[:, LABEL] = labels
        own_ids = {name: id_ for id_, name in reversed(distinct[numbers[0]].items())}
        tables[split] = replace(
            table,
            rows=table.rows[labels >= 0],
            counts=np.bincount(owners[labels >= 0], minlength=len(table)),
            category_ids=ids_for(classes, own_ids),
        )
    return classes


def _names_by_folder(
    folders: dict[str, str],
    used: list[int],
    root: str,
    config: Config,
    tree: Tree,
    problems: list[Problem],
) -> dict[str, Names]:
    """For each folder of labels: the config's, or else those of the nearest class file."""
    file_in, read = cache(lambda folder: names_file_in(folder, tree)), cache(read_names)
    nearest = {}
    for labels, images in folders.items():
        places = [labels, images, *_above(labels, root), *homes(root)]
        nearest[labels] = next(filter(None, map(file_in, places)), None)
    files = list(dict.fromkeys(filter(None, nearest.values())))

    if config.names:
        problems += _repeated(config.names, config.file)
        id_of = {name: id_ for id_, name in config.names.items()}
        for file in files:
            moved = [
                (id_, name)
                for id_, name in read(file).items()
                if name in id_of and config.names.get(id_) != name
            ]
            for id_, name in moved[:1]:
                message = (
                    f"It makes {name} class {id_}, but {config.file} makes it {id_of[name]}. "
                    "Correct or remove the one that the labels do not follow."
                )
                problems.append(Problem("ambiguous", file, message))
        return dict.fromkeys(folders, config.names)
    if not files:
        message = "No data.yaml, classes.txt or .names file names its classes. Add one."
        problems.append(Problem("no names", root, message))
        numbered = {id_: str(id_) for id_ in used}
        return dict.fromkeys(folders, numbered)

    problems += [each for file in files for each in _repeated(read(file), file)]
    if any(read(file) != read(files[0]) for file in files):
        message = "It has no class file, and those of the other folders differ. Add its own."
        problems += [Problem("ambiguous", x, message) for x, file in nearest.items() if not file]
    return {folder: read(file or files[0]) for folder, file in nearest.items()}


def _above(folder: str, root: str) -> Iterator[str]:
    while (folder := parent(folder)).startswith(f"{root}/"):
        yield folder


def _repeated(names: Names, file: str) -> Iterator[Problem]:
    for name, times in Counter(names.values()).items():
        if times > 1:
            message = f"{times} classes are named {name}. Rename them if they differ."
            yield Problem("repeated name", file, message)
