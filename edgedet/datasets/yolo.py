"""The YOLO reader: a text file for each image, in shares of its size."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from posixpath import commonpath

import numpy as np

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import (
    by_export,
    by_folder,
    dataset_folder,
    settled,
    split_of,
    unlabelled,
)
from edgedet.datasets.parallel import in_processes
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import Reading, Table, joined
from edgedet.datasets.tree import Tree, is_within, name_of, parent, unique_ids
from edgedet.datasets.yolo_classes import name_classes
from edgedet.datasets.yolo_config import (
    CONFIG_SUFFIXES,
    Config,
    config_above,
    find_config,
    homes,
    is_names_file,
    names_files_in,
    read_config,
    read_names,
)
from edgedet.datasets.yolo_file import looks_like_labels, read_labels
from edgedet.datasets.yolo_labels import label_files, left_over, unused_folders
from edgedet.datasets.yolo_splits import images_by_split, is_list, loose_lists
from edgedet.images import IMAGE_SUFFIXES


def holds_labels(folder: str, tree: Tree) -> bool:
    return any(map(looks_like_labels, tree.files(folder, (".txt",))))


def is_yolo_file(file: str) -> bool:
    name = file.lower()
    is_text = name.endswith(".txt") and (is_list(file) or looks_like_labels(file))
    return is_text or name.endswith(CONFIG_SUFFIXES) or is_names_file(file)


def read_yolo(source: str, tree: Tree) -> Reading:
    """Read a folder, its data.yaml, .data or class file, a list of images, or one label file."""
    problems: list[Problem] = []
    root, config, only = _described(source, tree, problems)
    listed = images_by_split(config, tree, problems) if config.splits else None
    images = tree.files(root, IMAGE_SUFFIXES) if listed is None else list(chain(*listed.values()))
    images = list(dict.fromkeys(images))
    file_of = label_files(images, tree, problems)
    if only:
        file_of = {image: file for image, file in file_of.items() if file == only}
    else:
        problems += [
            *unlabelled(images, file_of, "label file", "a .txt file"),
            *left_over(file_of, tree),
        ]
    if source == root or is_names_file(source):
        problems += unused_folders([root], file_of, tree)
    elif source.lower().endswith(CONFIG_SUFFIXES):
        problems += unused_folders(_homes_of(file_of.values(), root), file_of, tree)
    if listed is None:
        listed = settled(by_export(by_folder(file_of, root), root), problems)
    splits = {split: [x for x in listed.get(split, []) if x in file_of] for split in SPLITS}
    problems += [_empty(split, config) for split in config.splits if not splits[split]]

    files = list(dict.fromkeys(file_of[image] for image in chain(*splits.values())))
    work = partial(read_labels, keypoint_values=config.keypoint_values)
    packed = {}
    for file, (rows, found) in zip(files, in_processes(work, files), strict=True):
        packed[file] = rows
        problems += found

    tables = {}
    for split, members in splits.items():
        if members:
            own = [file_of[image] for image in members]
            ids, sizes = unique_ids(members, root), np.zeros((len(members), 2), np.int64)
            counts, boxes = joined([packed[file] for file in own])
            tables[split] = Table(ids, members, own, sizes, counts, boxes, [], is_relative=True)
    classes = name_classes(tables, root, config, tree, problems)
    return Reading("yolo", root, classes, tables, problems)


def _homes_of(files: Iterable[str], root: str) -> list[str]:
    """The datasets that label files lie in. A config's own folder may hold much else."""
    folders = sorted(set(map(parent, files)))
    if folders and all(is_within(each, root) for each in folders):
        folders = [commonpath(folders)]
    tops = (homes(each)[-1] for each in folders)
    return list(
        dict.fromkeys(root if parent(top) == root and split_of(top, root) else top for top in tops)
    )


def _empty(split: str, config: Config) -> Problem:
    # Roboflow names all three splits, even when it exports only one.
    kind = "missing image" if split == "train" else "missing split"
    message = (
        f"Its {split} split, {', '.join(config.splits[split])}, is missing or has no labelled "
        "images. Correct or remove that path."
    )
    return Problem(kind, config.file, message, config.lines.get(split))


def _described(source: str, tree: Tree, problems: list[Problem]) -> tuple[str, Config, str | None]:
    """The dataset's folder, what is said of it, and the only label file to read, if one."""
    if source.lower().endswith(CONFIG_SUFFIXES) and Path(source).is_file():
        return parent(source), read_config(source, tree, problems), None
    is_whole = Path(source).is_dir() or is_names_file(source)
    folder = source if Path(source).is_dir() else parent(source)
    is_listing = not is_whole and is_list(source)
    is_below_labels = not is_whole and name_of(parent(folder)).lower() == "labels"
    root = folder if is_listing else dataset_folder(parent(folder) if is_below_labels else folder)

    if is_whole and (file := find_config(root, tree)):
        config = read_config(file, tree, problems)
    else:
        # Part of a dataset takes its classes from the whole, but not its splits.
        above = config_above(root, tree)
        config = read_config(above, tree, problems) if above else Config(source, root)
        config = replace(config, splits={})
    if is_listing or (is_whole and not config.splits):
        lists = {split_of(name_of(source)) or "train": [name_of(source)]}
        splits = lists if is_listing else loose_lists(root, tree)
        config = replace(config, home=root, base="", splits=splits, lines={})
    if is_names_file(source) and source in names_files_in(folder, tree):
        config = replace(config, names=read_names(source), names_file=source, is_chosen=True)
    return root, config, None if is_whole or is_listing else source
