"""What a DATA argument stands for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from edgedet.datasets import shapes
from edgedet.datasets.coco import read_coco
from edgedet.datasets.coco_layout import annotation_files
from edgedet.datasets.dataset import Dataset, Split
from edgedet.datasets.files import read_unlabelled
from edgedet.datasets.voc import holds_voc, read_voc
from edgedet.errors import InputError
from edgedet.storage import PathLike

Data = PathLike | Dataset


def open_dataset(data: Data) -> Dataset:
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
            f"There is no dataset at {path}. Give a folder, a COCO JSON file or '{shapes.NAME}'."
        )
    read = _reader_for(path)
    if read is None:
        raise InputError(
            f"{path} holds no COCO annotations, and no Pascal VOC ones. Give a COCO JSON file, or "
            "a folder with such files or with an XML file for each image."
        )
    return read(path)


def open_calibration_images(data: Data, model_classes: Sequence[str]) -> Split:
    """A dataset's training images, or a folder of unlabelled ones."""
    if not isinstance(data, Dataset) and data != shapes.NAME:
        path = Path(data)
        if path.is_dir() and not _reader_for(path):
            return read_unlabelled(path)
    dataset = open_dataset(data)
    dataset.require_known_to(model_classes)
    return dataset.training()


def generated_images(count: int) -> Split:
    """Stand-ins for when there is no data, and only time is measured."""
    return shapes.generate("train", count)


def _reader_for(path: Path) -> Callable[[Path], Dataset] | None:
    if path.is_file():
        return read_voc if path.suffix.lower() == ".xml" else read_coco
    if annotation_files(path):
        return read_coco
    return read_voc if holds_voc(path) else None
