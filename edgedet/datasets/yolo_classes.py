"""What the class ids in YOLO label files stand for."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from edgedet.datasets.problems import Problem
from edgedet.datasets.table import LABEL, Table, ids_for
from edgedet.datasets.tree import Tree, parent
from edgedet.datasets.yolo_class_files import names_by_folder
from edgedet.datasets.yolo_config import Config


def name_classes(
    tables: dict[str, Table], root: str, config: Config, tree: Tree, problems: list[Problem]
) -> list[str]:
    """Turn the tables' class ids into labels. Each folder may number its classes its own way."""
    folders = {
        parent(file): parent(image)
        for table in tables.values()
        for file, image in zip(table.files, table.images, strict=True)
    }

    def ids_in(chosen: Collection[str]) -> set[int]:
        ids, wanted = set[int](), set(chosen)
        for table in tables.values():
            is_wanted = np.repeat([parent(file) in wanted for file in table.files], table.counts)
            ids.update(np.unique(table.rows[is_wanted, LABEL]).astype(int).tolist())
        return ids

    names_of = names_by_folder(folders, ids_in, root, config, tree, problems)
    distinct = list({id(names): names for names in names_of.values()}.values())
    classes = list(dict.fromkeys(names[id_] for names in distinct for id_ in sorted(names)))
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
        own_ids = {name: id_ for id_, name in sorted(distinct[numbers[0]].items())[::-1]}
        tables[split] = replace(
            table,
            rows=table.rows[labels >= 0],
            counts=np.bincount(owners[labels >= 0], minlength=len(table)),
            category_ids=ids_for(classes, own_ids),
        )
    return classes
