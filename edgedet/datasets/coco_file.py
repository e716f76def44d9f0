"""One COCO JSON file, with its faulty entries left out and reported."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from edgedet.datasets.problems import Problem
from edgedet.datasets.table import BEYOND_ANY_IMAGE, COLUMNS, around, turned
from edgedet.documents import MOST_JSON_BYTES, BadFile, class_name, parse_json, read_text
from edgedet.records import first_problem

T = TypeVar("T")
_Number = Annotated[float, Field(allow_inf_nan=False, gt=-BEYOND_ANY_IMAGE, lt=BEYOND_ANY_IMAGE)]
_Text = Annotated[str, Field(coerce_numbers_to_str=True)]


class Image(TypedDict):
    id: int | str
    file_name: _Text
    width: NotRequired[_Number | None]
    height: NotRequired[_Number | None]


class Category(TypedDict):
    id: int | str
    name: Annotated[
        _Text, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(class_name)
    ]
    supercategory: NotRequired[Any]


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int | str
    bbox: tuple[_Number, _Number, _Number, _Number]
    area: NotRequired[Annotated[float, Field(allow_inf_nan=False)] | None]
    iscrowd: NotRequired[bool | None]
    cvat_rotation: NotRequired[_Number]


@dataclass(frozen=True)
class Document:
    images: list[Image]
    categories: list[Category]
    owners: NDArray[np.intp]  # of each box, as indices into `images`
    rows: NDArray[np.float64]  # whose labels are indices into `categories`


def read_document(file: str, problems: list[Problem]) -> Document:
    content = parse_json(read_text(file, MOST_JSON_BYTES), file, _without_outline)

    def entries(key: str, kind: type[T]) -> Iterator[tuple[int, T]]:
        given = content.get(key) if isinstance(content, dict) else None
        if not isinstance(given, list) and (given or key != "annotations"):
            raise BadFile(file, f"It is not COCO JSON, as it has no list of {key}. Export that.")
        validate = TypeAdapter(kind).validator.validate_python
        for number, entry in enumerate(given or []):
            try:
                yield number, validate(entry)
            except ValidationError as error:
                report(f"{key}.{number}: {first_problem(error)}. Correct or remove that entry.")

    def report(message: str) -> None:
        problems.append(Problem("malformed", file, message))

    def by_id(kind: str, listed: list[Image] | list[Category]) -> dict[int | str, int]:
        """Under both spellings, since 7 and "7" are mixed in one file."""
        index_of: dict[int | str, int] = {}
        for index, each in enumerate(listed):
            if index_of.setdefault(str(each["id"]), index) != index:
                report(f"It uses {kind} id {each['id']} twice. Give each its own.")
            index_of.setdefault(each["id"], index)
        return index_of

    images = [each for _, each in entries("images", Image)]
    categories = sorted((each for _, each in entries("categories", Category)), key=_id_order)
    image_of, label_of = by_id("image", images), by_id("category", categories)
    owners, rows = [], array("d")
    for number, box in entries("annotations", _Annotation):
        image, category = box["image_id"], box["category_id"]
        owner = image_of[image] if image in image_of else image_of.get(str(image))
        label = label_of[category] if category in label_of else label_of.get(str(category))
        if owner is None or label is None:
            missing = f"image {image}" if owner is None else f"category {category}"
            report(f"annotations.{number} names {missing} that is not listed. Add or remove it.")
            continue
        xywh = turned(box["bbox"], box["cvat_rotation"]) if "cvat_rotation" in box else box["bbox"]
        rows.fromlist([*xywh, box.get("area") or 0, box.get("iscrowd") or 0, label, -number - 1])
        owners.append(owner)
    return Document(
        images, categories, np.array(owners, np.intp), np.array(rows).reshape(-1, len(COLUMNS))
    )


def _id_order(category: Category) -> tuple[bool, int, str]:
    """Numbers by value, even in quotes."""
    id_ = category["id"]
    return (False, id_, "") if isinstance(id_, int) else (True, len(id_), id_)


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Called during parsing, so that the outlines of a large file are never all in memory."""
    outline, attributes = entry.pop("segmentation", None), entry.pop("attributes", None)
    entry.pop("keypoints", None)
    if outline and not entry.get("bbox") and isinstance(outline, list):
        try:
            points = list(chain(*outline)) if isinstance(outline[0], list) else outline
            if len(points) % 2 == 0:
                entry["bbox"] = around([float(each) for each in points])
        except (TypeError, ValueError, OverflowError):
            pass  # and it is reported as having no box
    if isinstance(attributes, dict) and attributes.get("rotation"):
        entry["cvat_rotation"] = attributes["rotation"]
    return entry
