"""The Pascal VOC reader: an XML file for each image."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from edgedet.datasets.layout import dataset_folder, strays, unlabelled
from edgedet.datasets.parallel import in_processes
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import LABEL, Reading, Table, joined
from edgedet.datasets.tree import Tree, parent, unique_ids
from edgedet.datasets.voc_file import read_annotation
from edgedet.datasets.voc_images import ImageIndex
from edgedet.datasets.voc_splits import files_by_split
from edgedet.documents import BadFile, class_name, read_lines
from edgedet.errors import InputError
from edgedet.images import IMAGE_SUFFIXES


def holds_voc(folder: str, tree: Tree) -> bool:
    """By a glance, so that some other XML file cannot spoil a folder of unlabelled images."""
    for file in tree.files(folder, (".xml",)):
        with suppress(OSError), Path(file).open("rb") as stream:
            opening = stream.read(2**16).replace(b"\0", b"").lower()
            if re.search(rb"<(!doctype\s+)?annotation[\s/>]", opening):
                return True
    return False


def read_voc(source: str, tree: Tree) -> Reading:
    """Read a folder, or one image's file."""
    is_whole = Path(source).is_dir()
    root = dataset_folder(source if is_whole else parent(source))
    files = tree.files(source, (".xml",)) if is_whole else [source]
    read = in_processes(read_annotation, files)
    pictures = tree.files(root, IMAGE_SUFFIXES)
    index = ImageIndex(root, pictures, files)
    annotations = {file: each for file, each in zip(files, read, strict=True) if each is not None}
    if not annotations:
        raise InputError(f"{source} is not Pascal VOC, which opens with <annotation>. Export that.")

    files, problems = list(annotations), list[Problem]()
    splits = files_by_split(files, root, index, tree, problems) if is_whole else {"train": files}
    image_of = {}
    for file in dict.fromkeys(chain(*splits.values())):
        problems += annotations[file].problems
        try:
            image_of[file] = index.described_by(file, annotations[file].filename)
        except BadFile as error:
            problems.append(Problem.of(error, "missing image"))
    if is_whole:
        problems += _left_out(files, splits, pictures, set(image_of.values()), index)

    used = {name for file in image_of for name in annotations[file].names}
    classes = list(dict.fromkeys([*_declared_classes(root, used, tree, problems), *sorted(used)]))
    label_of = {name: label for label, name in enumerate(classes)}

    def as_table(listed: list[str]) -> Table:
        files = [file for file in listed if file in image_of]
        counts, rows = joined([annotations[file].rows for file in files])
        rows[:, LABEL] = [label_of[name] for file in files for name in annotations[file].names]
        return Table(
            ids=unique_ids(files, root),
            images=[image_of[file] for file in files],
            files=files,
            sizes=np.array([annotations[file].size for file in files], np.int64).reshape(-1, 2),
            counts=counts,
            rows=rows,
            category_ids=list(range(1, len(classes) + 1)),
        )

    tables = {split: as_table(listed) for split, listed in splits.items()}
    return Reading("voc", root, classes, tables, problems)


def _left_out(
    files: list[str],
    splits: dict[str, list[str]],
    pictures: list[str],
    labelled: set[str],
    index: ImageIndex,
) -> list[Problem]:
    listed = set(chain(*splits.values()))
    unlisted = [file for file in files if file not in listed]
    labelled = labelled.union(*(index.named_like[file] for file in unlisted))
    message = "No split lists it. Add it to a list, if it should be used."
    # A copy of a listed file belongs to the whole that the splits were cut from.
    others = [Problem("unlisted", x, message) for x in strays(unlisted, listed, index.likeliest)]
    return [*others, *unlabelled(pictures, labelled, "label file", "an XML file")]


def _declared_classes(root: str, used: set[str], tree: Tree, problems: list[Problem]) -> list[str]:
    """CVAT lists its classes, and adds a background of its own."""
    try:
        lines = read_lines(file) if (file := tree.find(root, "labelmap.txt")) else []
    except BadFile as error:
        problems.append(Problem.of(error))
        return []
    names = [class_name(x.rsplit(":", 3)[0]) for _, x in lines if x.count(":") >= 3 and x[0] != "#"]
    return [name for name in names if name != "background" or name in used]
