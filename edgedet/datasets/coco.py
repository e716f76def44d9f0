"""The COCO JSON reader."""

from collections import Counter
from pathlib import Path

import numpy as np

from edgedet.datasets.coco_file import Category, Document, read_document
from edgedet.datasets.coco_images import locate_images
from edgedet.datasets.coco_layout import files_by_split
from edgedet.datasets.coco_unused import unlisted_images, unused_files
from edgedet.datasets.layout import dataset_folder
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import LABEL, Reading, Table, ids_for
from edgedet.datasets.tree import Tree, parent
from edgedet.documents import BadFile, class_name


def read_coco(source: str, tree: Tree) -> Reading:
    """Read a folder of splits, or one annotation file."""
    files, documents, problems = files_by_split(source, tree), {}, list[Problem]()
    for split, file in files.items():
        try:
            documents[split] = read_document(file, problems)
        except BadFile as error:
            problems.append(Problem.of(error))
    classes = _class_names(list(documents.values()))
    tables = {}
    for split, document in documents.items():
        if document.images:
            paths = _paths(files[split], split, document, tree, problems)
            tables[split] = _as_table(files[split], document, paths, classes, problems)
    root = dataset_folder(source if Path(source).is_dir() else parent(source))
    reading = Reading("coco", root, classes, tables, problems)
    if Path(source).is_dir():
        problems += list(unused_files(reading, source, tree))
    problems += unlisted_images(reading, source, tree)
    return reading


def _used(document: Document) -> list[Category]:
    return [document.categories[int(label)] for label in np.unique(document.rows[:, LABEL])]


def _class_names(documents: list[Document]) -> list[str]:
    """Classes are matched by name, since ids may differ between splits."""
    categories = [each for document in documents for each in document.categories]
    used = {each["name"] for document in documents for each in _used(document)}
    # Roboflow lists the classes' common parent as one more category.
    parents = {
        above
        for each in categories
        if (above := class_name(str(each.get("supercategory")))) != each["name"]
    }
    names = dict.fromkeys(each["name"] for each in categories)
    return [name for name in names if name in used or name not in parents]


def _paths(
    file: str, split: str, document: Document, tree: Tree, problems: list[Problem]
) -> list[str | None]:
    names = [image["file_name"] for image in document.images]
    paths = locate_images(file, split, names, tree)
    if any(paths):
        messages = [
            f"Its image {name} is missing. Restore it, or remove it from the file."
            for name, path in zip(names, paths, strict=True)
            if not path
        ]
    else:
        messages = [
            f"None of the images in it was found; the first is {names[0]}. "
            f"Put them beside it, or in a folder named {split} or images."
        ]
    # Test images are often a download of their own, and nothing uses them unasked.
    kind = "missing split" if split == "test" and not any(paths) else "missing image"
    problems += [Problem(kind, file, message) for message in messages]
    for path, times in Counter(filter(None, paths)).items():
        if times > 1:
            message = f"It lists {path} {times} times. Keep one entry, with all of its boxes."
            problems.append(Problem("repeated image", file, message))
    return paths


def _as_table(
    file: str,
    document: Document,
    paths: list[str | None],
    classes: list[str],
    problems: list[Problem],
) -> Table:
    used = _used(document)
    for name, times in Counter(each["name"] for each in used).items():
        if times > 1:
            message = f"{times} categories are named {name}. Rename them if they differ."
            problems.append(Problem("repeated name", file, message))

    is_found = np.array([bool(path) for path in paths])
    order = np.argsort(document.owners, kind="stable")
    rows = document.rows[order[is_found[document.owners[order]]]]
    index_of = {name: index for index, name in enumerate(classes)}
    labels = np.array([index_of.get(each["name"], -1) for each in document.categories])
    rows[:, LABEL] = labels[rows[:, LABEL].astype(np.intp)]

    images = [image for image, path in zip(document.images, paths, strict=True) if path]
    sizes = [(image.get("width") or 0, image.get("height") or 0) for image in images]
    # Where a parent shares its name with a class, the id that boxes use is the class's.
    id_of = {each["name"]: each["id"] for each in [*document.categories, *used]}
    return Table(
        ids=[image["id"] for image in images],
        images=list(filter(None, paths)),
        files=[file] * len(images),
        sizes=np.array(sizes).reshape(-1, 2).round().clip(min=0).astype(np.int64),
        counts=np.bincount(document.owners, minlength=len(paths))[is_found],
        rows=rows,
        category_ids=ids_for(classes, id_of),
    )
