"""The COCO JSON reader."""

import json
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)
from typing_extensions import NotRequired, TypedDict

from edgedet.catalog import SPLITS
from edgedet.datasets.coco_layout import annotation_files, locate_images
from edgedet.datasets.dataset import Dataset, Sample, Split
from edgedet.datasets.files import read_as_labelled
from edgedet.datasets.layout import dataset_folder, split_of
from edgedet.errors import InputError
from edgedet.records import first_problem


class _Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    area: NotRequired[FiniteFloat | None]
    iscrowd: NotRequired[bool | None]


class _Category(TypedDict):
    id: int
    name: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1),
        Field(coerce_numbers_to_str=True),
    ]
    supercategory: NotRequired[str | None]


class _Document(TypedDict):
    images: list[_Image]
    annotations: Annotated[
        list[_Annotation], BeforeValidator(lambda given: given or []), Field(default_factory=list)
    ]
    categories: list[_Category]


_DOCUMENT = TypeAdapter(_Document)


def read_coco(source: Path) -> Dataset:
    """Read a folder of splits, or one annotation file."""
    files = _files_by_split(source)
    documents = {split: _read_document(file) for split, file in files.items()}
    classes = _class_names(list(documents.values()))
    name = dataset_folder(source).name
    splits = {
        split: _as_split(name, split, files[split], document, classes)
        for split, document in documents.items()
        if document["images"]
    }
    if not splits:
        raise InputError(f"The annotations in {source} list no images. Export the dataset again.")
    return Dataset(name, classes, splits)


def _files_by_split(source: Path) -> dict[str, Path]:
    if source.is_file():
        return {split_of(source.absolute(), source.absolute().parent.parent) or "train": source}
    found = defaultdict(list)
    for file in annotation_files(source):
        found[split_of(file, source)].append(file)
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


def _read_document(file: Path) -> _Document:
    try:
        document = _DOCUMENT.validate_python(json.loads(file.read_bytes()))
    except ValidationError as error:
        raise InputError(
            f"{file} is not COCO JSON ({first_problem(error)}). Correct or remove that entry."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is cut off or not COCO JSON ({error}). Export it again."
        ) from error

    image_ids = Counter(str(image["id"]) for image in document["images"])
    category_ids = Counter(category["id"] for category in document["categories"])
    for kind, ids in (("image", image_ids), ("category", category_ids)):
        for repeated, times in ids.most_common(1):
            if times > 1:
                raise InputError(f"{file} uses {kind} id {repeated} twice. Give each its own.")
    for number, box in enumerate(document["annotations"]):
        if str(box["image_id"]) not in image_ids or box["category_id"] not in category_ids:
            raise InputError(
                f"{file}: annotations.{number} names image {box['image_id']} and category "
                f"{box['category_id']}, but the file does not list both. Add or remove it."
            )
    return document


def _class_names(documents: list[_Document]) -> list[str]:
    """Classes are matched by name, since ids may differ between splits."""
    names: dict[str, None] = {}
    used, parents = set(), set()
    for document in documents:
        used_ids = {box["category_id"] for box in document["annotations"]}
        for category in sorted(document["categories"], key=lambda category: category["id"]):
            names[category["name"]] = None
            if category["id"] in used_ids:
                used.add(category["name"])
            if category.get("supercategory") != category["name"]:
                parents.add(category.get("supercategory"))
    # Roboflow lists the classes' common parent as one more category.
    return [name for name in names if name in used or name not in parents]


def _as_split(
    dataset: str, split: str, file: Path, document: _Document, classes: list[str]
) -> Split:
    index_of = {name: index for index, name in enumerate(classes)}
    name_of = {category["id"]: category["name"] for category in document["categories"]}
    boxes_of = defaultdict(list)
    for box in document["annotations"]:
        boxes_of[str(box["image_id"])].append(box)

    paths = locate_images(file, split, [image["file_name"] for image in document["images"]])
    samples = []
    for image, path in zip(document["images"], paths, strict=True):
        boxes = boxes_of[str(image["id"])]
        samples.append(
            Sample(
                id=image["id"],
                content=path.read_bytes,
                read=partial(
                    read_as_labelled, path, image.get("width") or 0, image.get("height") or 0
                ),
                xywh=np.array([box["bbox"] for box in boxes], np.float64).reshape(-1, 4),
                labels=np.array([index_of[name_of[box["category_id"]]] for box in boxes], np.intp),
                areas=np.array(
                    [box.get("area") or box["bbox"][2] * box["bbox"][3] for box in boxes]
                ),
                crowds=np.array([bool(box.get("iscrowd")) for box in boxes], bool),
            )
        )

    # Where a parent shares its name with a class, the id that boxes use is the class's.
    used = {box["category_id"] for box in document["annotations"]}
    id_of = {name_of[id_]: id_ for id_ in sorted(name_of, key=lambda id_: id_ in used)}
    spare = max(name_of, default=0) + 1
    category_ids = [id_of.get(name, spare + index) for index, name in enumerate(classes)]
    return Split(dataset, split, samples, classes, category_ids)
