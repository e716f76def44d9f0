"""Where COCO datasets keep their annotation files."""

import re
from collections import defaultdict
from pathlib import Path

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import (
    Grouped,
    by_export,
    split_of,
)
from edgedet.datasets.tree import Tree, name_of, parent, stem
from edgedet.errors import InputError
from edgedet.images import IMAGE_SUFFIXES

_ANNOTATION_NAME = re.compile(r"annotation|instances|^(train|val|valid|validation|test)\.")
# The official download keeps these beside the boxes, under the same split names.
_OTHER_TASKS = re.compile(r"/(captions|person_keypoints|image_info|panoptic|stuff)_")
_GLANCE_BYTES = 2**18
_MANY = 100


def coco_files(root: str, tree: Tree, depth: int | None = None) -> list[str]:
    """The JSON files that may be COCO annotations of boxes."""
    files = tree.files(root, (".json",), depth)
    # Where each image has a JSON file of its own, reading them all would take too long.
    images = set(map(stem, tree.files(root, IMAGE_SUFFIXES))) if len(files) > _MANY else set()
    return [
        file
        for file in files
        if stem(file) not in images or _ANNOTATION_NAME.search(name_of(file).lower())
        if not _OTHER_TASKS.search(file, len(root)) and may_be_coco(file)
    ]


def annotation_files(root: str, tree: Tree) -> Grouped:
    """Those that make up the dataset, from at most two folders down."""
    files = coco_files(root, tree, depth=2)
    every: Grouped = defaultdict(list)
    for file in files:
        every[split_of(file, root)].append(file)
    every = by_export(every, root)
    levels = [
        {
            split: here
            for split in every
            if (here := [x for x in every[split] if x.count("/") == at])
        }
        for at in sorted({file.count("/") for file in files})
    ]
    # The shallowest files are the dataset, unless they were split into train and val below.
    found = next((x for x in levels if {"train", "val"} <= x.keys()), levels[0] if levels else {})
    # A split that it lacks may lie at another depth, where a name alone proves too little.
    others: Grouped = {}
    for split in SPLITS:
        here = [x for x in every.get(split, []) if split not in found and _has_keys(_ends(x))]
        if len(here) == 1:
            others[split] = here
    if None in found and "val" not in found | others:
        others.pop("train", None)
    return found | others


def files_by_split(source: str, tree: Tree) -> dict[str, str]:
    if Path(source).is_file():
        return {split_of(source, parent(parent(source))) or "train": source}
    found = defaultdict(list, annotation_files(source, tree))
    # Beside both train and val, a file that names no split is the whole that they were cut from.
    if not (found["train"] and found["val"]):
        found["train"] += found[None]
    for split in SPLITS:
        if len(found[split]) > 1:
            first, second = found[split][:2]
            raise InputError(
                f"Both {first} and {second} could be the {split} split. "
                "Put train, val or test in their names, or give the one file to use."
            )
    return {split: found[split][0] for split in SPLITS if found[split]}


def may_be_coco(file: str) -> bool:
    """By its keys or, since it may be cut off before them, by its name."""
    text = _ends(file)
    is_named = _ANNOTATION_NAME.search(name_of(file).lower())
    return _has_keys(text) or bool(is_named and not _is_list(text))


def _has_keys(text: bytes) -> bool:
    has_images = b'"images"' in text or b'"file_name"' in text
    has_labels = b'"categories"' in text or b'"category_id"' in text or b'"annotations"' in text
    return has_images and has_labels and not _is_list(text)


def _is_list(text: bytes) -> bool:
    """As results are, and a labelling tool's own tasks."""
    return text.lstrip().startswith(b"[")


def _ends(file: str) -> bytes:
    try:
        with Path(file).open("rb") as stream:
            text = stream.read(_GLANCE_BYTES)
            stream.seek(max(stream.tell(), Path(file).stat().st_size - _GLANCE_BYTES))
            return (text + stream.read(_GLANCE_BYTES)).replace(b"\0", b"")
    except OSError:
        return b""
