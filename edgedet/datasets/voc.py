"""The Pascal VOC reader: an XML file for each image."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from edgedet.datasets.dataset import Dataset, Sample, Split
from edgedet.datasets.files import read_as_labelled
from edgedet.datasets.layout import dataset_folder
from edgedet.datasets.voc_images import ImageIndex
from edgedet.datasets.voc_splits import files_by_split, read_lines
from edgedet.errors import InputError
from edgedet.images import find_files
from edgedet.records import first_problem


class _Object(BaseModel):
    name: str
    xmin: FiniteFloat
    ymin: FiniteFloat
    xmax: FiniteFloat
    ymax: FiniteFloat
    # Converters copy <pose>'s placeholder here.
    difficult: Annotated[bool, BeforeValidator(lambda x: x != "Unspecified" and x)] = False


class _Annotation(BaseModel):
    filename: str = ""
    width: FiniteFloat = 0
    height: FiniteFloat = 0
    objects: Annotated[list[_Object], Field(alias="object")]


def holds_voc(folder: Path) -> bool:
    """By a glance, so that some other XML file cannot spoil a folder of unlabelled images."""
    texts = (file.read_bytes().replace(b"\0", b"") for file in find_files(folder, (".xml",)))
    return any(re.search(rb"<annotation[\s/>]", text.lower()) for text in texts)


def read_voc(source: Path) -> Dataset:
    """Read a folder, or one image's file."""
    root = dataset_folder(source)
    annotations = {file: _validated(file, document) for file, document in _documents(source)}
    if not annotations:
        raise InputError(f"{source} is not Pascal VOC, which opens with <annotation>. Export that.")
    files, images = list(annotations), ImageIndex(root)
    splits = files_by_split(files, root, images) if source.is_dir() else {"train": files}
    used = {box.name for file in chain(*splits.values()) for box in annotations[file].objects}
    classes = list(dict.fromkeys([*_declared_classes(root, used), *sorted(used)]))
    index_of = {name: index for index, name in enumerate(classes)}

    def as_split(name: str, files: list[Path]) -> Split:
        is_unique = len({file.stem for file in files}) == len(files)
        samples = [
            _as_sample(
                file.stem if is_unique else file.relative_to(root).with_suffix("").as_posix(),
                images.described_by(file, annotations[file].filename),
                annotations[file],
                index_of,
            )
            for file in files
        ]
        return Split(root.name, name, samples, classes, list(range(1, len(classes) + 1)))

    return Dataset(
        root.name, classes, {name: as_split(name, each) for name, each in splits.items()}
    )


def _documents(source: Path) -> Iterator[tuple[Path, ElementTree.Element]]:
    source = source.resolve()
    for file in find_files(source, (".xml",)) if source.is_dir() else [source]:
        try:
            document = ElementTree.fromstring(file.read_bytes())
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{file} is cut off or not XML ({error}). Save it again as UTF-8, or remove it."
            ) from error
        for element in document.iter():
            element.tag = element.tag.rpartition("}")[2].lower()  # without any namespace
        if document.tag == "annotation":
            yield file, document


def _validated(file: Path, document: ElementTree.Element) -> _Annotation:
    # Only an object's own <bndbox> counts: those of its <part>s are hands, feet and heads.
    objects = [_texts(each, "*", "bndbox/*") for each in document.iter("object")]
    try:
        return _Annotation.model_validate(_texts(document, "*", "size/*") | {"object": objects})
    except ValidationError as error:
        raise InputError(
            f"{file} is not Pascal VOC ({first_problem(error)}). Correct or remove that entry."
        ) from error


def _texts(element: ElementTree.Element, *paths: str) -> dict[str, object]:
    """By tag. An empty element counts as absent."""
    found = (each for path in paths for each in element.iterfind(path))
    return {each.tag: text for each in found if (text := (each.text or "").strip())}


def _declared_classes(root: Path, used: set[str]) -> list[str]:
    """CVAT lists its classes, and adds a background of its own."""
    file = root / "labelmap.txt"
    lines = read_lines(file) if file.is_file() else []
    names = [line.rsplit(":", 3)[0] for line in lines if line.count(":") >= 3 and line[0] != "#"]
    return [name for name in names if name != "background" or name in used]


def _as_sample(id_: str, image: Path, annotation: _Annotation, index_of: dict[str, int]) -> Sample:
    objects = annotation.objects
    corners = np.array([[(each.xmin, each.ymin), (each.xmax, each.ymax)] for each in objects])
    # A box dragged up or to the left is the same box.
    start, end = np.sort(corners.reshape(-1, 2, 2), axis=1).swapaxes(0, 1)
    return Sample(
        id=id_,
        content=image.read_bytes,
        read=partial(read_as_labelled, image, round(annotation.width), round(annotation.height)),
        xywh=np.hstack([start, end - start]),
        labels=np.array([index_of[each.name] for each in objects], np.intp),
        areas=(end - start).prod(axis=1),
        # VOC neither asks for a difficult object nor faults its detection, as COCO does a crowd.
        crowds=np.array([each.difficult for each in objects], bool),
    )
