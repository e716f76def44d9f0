"""The COCO files and the images that lie in a dataset, and are in none of its splits."""

from collections.abc import Iterator
from pathlib import Path

from edgedet.datasets.coco_file import read_document
from edgedet.datasets.coco_images import locate_images
from edgedet.datasets.coco_layout import coco_files, may_be_coco
from edgedet.datasets.layout import split_of, strays, unlabelled
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import Reading
from edgedet.datasets.tree import Tree, name_of, parent, parts_of
from edgedet.documents import BadFile
from edgedet.images import IMAGE_SUFFIXES


def unused_files(reading: Reading, folder: str, tree: Tree) -> Iterator[Problem]:
    """Those with an image that no split has, unlike the whole that the splits were cut from."""
    known = {table.files[0] for table in reading.tables.values() if len(table)}
    known.update(each.file for each in reading.problems)
    files = [file for file in coco_files(folder, tree) if file not in known]
    in_use = _images(reading) if files else []
    # The whole's images may have been moved into the splits' folders.
    moved = set(map(name_of, in_use))
    for file in files:
        try:
            names = [image["file_name"] for image in read_document(file, []).images]
        except BadFile as error:
            yield Problem.of(error, "unused file")
            continue
        paths = locate_images(file, split_of(file, folder) or "train", names, tree)
        others = strays(list(filter(None, paths)), in_use)
        lost = (name for name, path in zip(names, paths, strict=True) if not path)
        others += [name for name in lost if "".join(parts_of(name)[-1:]) not in moved]
        if others:
            message = (
                f"No split has {len(others):,} of its images, such as {others[0]}. "
                "Merge it into a split's file, if they should be used."
            )
            yield Problem("unused file", file, message)


def unlisted_images(reading: Reading, source: str, tree: Tree) -> Iterator[Problem]:
    """All over a folder; or beside a file's own, unless another file may list them."""
    in_use = set(_images(reading))
    if Path(source).is_file():
        beside = (f"{parent(source)}/{name}" for name in tree.names(parent(source)))
        if any(x != source and x.lower().endswith(".json") and may_be_coco(x) for x in beside):
            return
        folders = sorted(set(map(parent, in_use)))
        images = [
            f"{x}/{name}"
            for x in folders
            for name in tree.names(x)
            if name.lower().endswith(IMAGE_SUFFIXES)
        ]
    else:
        images = tree.files(source, IMAGE_SUFFIXES)
    yield from unlabelled(images, in_use, "entry in the COCO files in use", "an entry")


def _images(reading: Reading) -> list[str]:
    return [image for table in reading.tables.values() for image in table.images]
