"""What a DATA argument stands for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edgedet.datasets import shapes
from edgedet.datasets.box_checks import faulty_boxes, misread_boxes
from edgedet.datasets.coco import read_coco
from edgedet.datasets.coco_layout import annotation_files
from edgedet.datasets.coco_unused import unused_files
from edgedet.datasets.dataset import Chosen, Dataset, Sample, Split
from edgedet.datasets.problems import as_notes, require_harmless
from edgedet.datasets.table import Reading
from edgedet.datasets.tree import Tree, name_of
from edgedet.datasets.voc import holds_voc, read_voc
from edgedet.datasets.yolo import holds_labels, is_yolo_file, read_yolo
from edgedet.datasets.yolo_config import find_config
from edgedet.errors import InputError
from edgedet.images import find_images, read_image
from edgedet.storage import PathLike

Data = PathLike | Dataset


def open_dataset(data: Data) -> Dataset:
    """Ready for use: any problem that could make a result wrong is refused."""
    found = read_dataset(data)
    return found if isinstance(found, Dataset) else _for_use(found)


def read_dataset(data: Data) -> Dataset | Reading:
    """As stored, with its problems. One that lies in no files has none."""
    if isinstance(data, Dataset):
        return data
    path = Path(data)
    if data == shapes.NAME:
        if path.is_dir() and _reader_for(path):
            raise InputError(
                "'shapes' is both the built-in set and a dataset in this folder. "
                "Write ./shapes for yours, or run from another folder."
            )
        return shapes.shapes()
    if not path.exists():
        raise InputError(
            f"There is no dataset at {path}. Give a folder, an annotation file or '{shapes.NAME}'."
        )
    read = _reader_for(path)
    if read is None:
        raise InputError(
            f"{path} holds no COCO annotations, and no Pascal VOC or YOLO ones. Export one of "
            "those formats, unpack it, and give its folder, JSON file or data.yaml."
        )
    return _checked(read())


def open_calibration_images(data: Data, model_classes: Sequence[str]) -> Split:
    """A dataset's training images, or a folder of unlabelled ones."""
    if not isinstance(data, Dataset) and data != shapes.NAME and Path(data).is_dir():
        if not (read := _reader_for(Path(data))):
            return _unlabelled(Path(data))
        data = _for_use(_checked(read()))
    dataset = open_dataset(data)
    dataset.require_known_to(model_classes)
    return dataset.training()


def generated_images(count: int) -> Split:
    """Stand-ins for when there is no data, and only time is measured."""
    return shapes.generate("train", count)


def _reader_for(path: Path) -> Callable[[], Reading] | None:
    tree, suffix = Tree(), path.suffix.lower()
    if path.is_file():
        # A link to a file keeps its own place, since the images lie near the link.
        source = (path.parent.resolve() / path.name).as_posix()
        if is_yolo_file(source):
            return partial(read_yolo, source, tree)
        if suffix not in (".xml", ".json"):
            raise InputError(
                f"{path} is not COCO JSON, Pascal VOC XML or a YOLO file. "
                "Give the dataset's folder, unpacked."
            )
        return partial(read_voc if suffix == ".xml" else read_coco, source, tree)
    source = path.resolve().as_posix()
    if coco := annotation_files(source, tree):
        # YOLO sets often keep one COCO file, for scoring or from before they were split.
        is_part = not {"train", "val"} <= coco.keys()
        if is_part and holds_labels(source, tree) and find_config(source, tree):
            return partial(_yolo_beside_coco, source, tree)
        return partial(read_coco, source, tree)
    is_voc = holds_voc(source, tree)
    has_labels = holds_labels(source, tree)
    # Where VOC was converted, the data.yaml holds the splits and classes that are in use.
    if (has_labels and not is_voc) or ((has_labels or not is_voc) and find_config(source, tree)):
        return partial(read_yolo, source, tree)
    return partial(read_voc, source, tree) if is_voc else None


def _yolo_beside_coco(folder: str, tree: Tree) -> Reading:
    reading = read_yolo(folder, tree)
    return replace(reading, problems=[*reading.problems, *unused_files(reading, folder, tree)])


def _checked(reading: Reading) -> Reading:
    tables = {split: table for split, table in reading.tables.items() if len(table)}
    if not tables:
        require_harmless(reading.problems)
        raise InputError(
            f"{reading.root} holds no images with labels. Export the dataset with its images, "
            "and give the folder that holds both."
        )
    misread = [each for table in tables.values() for each in misread_boxes(table)]
    return replace(reading, tables=tables, problems=[*reading.problems, *misread])


def _for_use(reading: Reading) -> Dataset:
    require_harmless(reading.problems)
    name, tables, classes = name_of(reading.root), reading.tables, reading.classes
    counts = Counter(each.kind for each in reading.problems)
    for table in tables.values():
        counts.update({kind: len(rows) for kind, rows in faulty_boxes(table).items()})
    splits = {key: Split(name, key, x, classes, x.category_ids) for key, x in tables.items()}

    if {"train", "val"} <= tables.keys():
        train, in_val = tables["train"], set(tables["val"].images)
        own = np.flatnonzero([image not in in_val for image in train.images])
        if not len(own):
            note = "Its val split lists every training image, so a part is held out instead."
            return Dataset(
                name, classes, splits, [*as_notes(name, counts), note], val_is_train=True
            )
        if len(own) < len(train):
            counts["listed twice"] = len(train) - len(own)
            splits["train"] = replace(splits["train"], samples=Chosen(train, own))
    return Dataset(name, classes, splits, as_notes(name, counts))


def _unlabelled(folder: Path) -> Split:
    none = np.empty(0)
    boxes = np.empty((0, 4)), none.astype(np.intp), none, none > 0
    samples = [
        Sample(number, path.read_bytes, partial(read_image, path), *boxes)
        for number, path in enumerate(find_images(folder))
    ]
    return Split(folder.resolve().name, "unlabelled", samples, [], [])
