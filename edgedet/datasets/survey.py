"""`data`: what a dataset holds, and what is wrong with it."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgedet.datasets.box_checks import box_problems
from edgedet.datasets.dataset import HELD_OUT_SHARE, Dataset, Sample, some, within
from edgedet.datasets.image_checks import image_problems
from edgedet.datasets.problems import Problem
from edgedet.datasets.sheet import TILES, Tile, is_sheet, write_sheet
from edgedet.datasets.source import Data, read_dataset
from edgedet.datasets.table import Reading, Table
from edgedet.datasets.tree import name_of
from edgedet.errors import InputError
from edgedet.progress import Progress, silent
from edgedet.records import Record
from edgedet.storage import PathLike, new_file

MOST_DECODED = 5_000  # images; more take minutes, so they are decoded only on request
_AREA_BOUNDS = {"small": 0, "medium": 32**2, "large": 96**2}  # COCO's


class SplitSurvey(Record):
    images: int
    empty_images: int  # labelled as showing no objects
    boxes: int  # with an area in their image
    ignored_boxes: int  # the crowd and difficult ones among those
    per_class: dict[str, int]
    sizes: dict[str, int]
    side_px: dict[str, float] | None  # percentiles of the square root of width × height


class Survey(Record):
    name: str
    format: str
    folder: Path | None
    classes: list[str]
    splits: dict[str, SplitSurvey]
    problems: list[Problem]
    notes: list[str]
    sheet: Path | None = None


class _Boxes(NamedTuple):
    """A split's, in columns."""

    samples: Sequence[Sample]
    owners: NDArray[np.intp]
    usable: NDArray[np.bool_]
    xywh: NDArray[np.float64]
    areas: NDArray[np.float64]
    crowds: NDArray[np.bool_]
    labels: NDArray[np.intp]


def data(
    data: Data,
    *,
    sheet: PathLike | None = None,
    decode_all: bool = False,
    progress: Progress = silent,
) -> Survey:
    """Count a dataset's images and boxes as stored, and list every problem. It is not changed."""
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise InputError(f"The contact sheet is a PNG file, but {sheet} is not. End it in .png.")
    with ExitStack() as stack:
        if sheet is not None:
            draft = stack.enter_context(new_file(sheet, Path("sheet.png"), is_sheet))
        progress("Reading labels", 0)
        found = read_dataset(data)
        survey, boxes = (
            _of_dataset(found)
            if isinstance(found, Dataset)
            else _of_files(found, decode_all, progress)
        )
        if sheet is None:
            return survey
        unusable = {each.file for each in survey.problems if each.kind == "unusable image"}
        if not (tiles := _tiles(boxes, unusable)):
            raise InputError("No image can be drawn. Run this without --sheet to see why.")
        write_sheet(tiles, survey.classes, draft.path)
        return survey.model_copy(update={"sheet": draft.destination})


def _of_files(
    reading: Reading, decode_all: bool, progress: Progress
) -> tuple[Survey, dict[str, _Boxes]]:
    tables, classes = reading.tables, reading.classes
    decode = decode_all or sum(map(len, tables.values())) <= MOST_DECODED
    problems = [*reading.problems, *image_problems(tables, decode, progress)]
    boxes = {}
    for split, table in tables.items():
        problems += box_problems(table, classes)
        owners, usable = table.owners(), within(table.rows[:, :4], table.frames())[1]
        boxes[split] = _Boxes(table, owners, usable, *table.unpack(table.rows, table.sizes[owners]))
    notes = [
        f"With over {MOST_DECODED:,} images, only the start and end of each file were checked. "
        "--decode-all also finds damage between them."
    ]
    survey = Survey(
        name=name_of(reading.root),
        format=reading.format,
        folder=Path(reading.root),
        classes=classes,
        splits={split: _summary(each, classes) for split, each in boxes.items()},
        problems=sorted(dict.fromkeys(problems), key=_order),
        notes=[*([] if decode else notes), *_notes(boxes, classes)],
    )
    return survey, boxes


def _of_dataset(dataset: Dataset) -> tuple[Survey, dict[str, _Boxes]]:
    boxes = {}
    for name, split in dataset.splits.items():
        samples = list(split.samples)
        columns = [
            (
                np.full(len(x.labels), at),
                within(x.xywh, np.array(x.frame))[1],
                x.xywh,
                x.areas,
                x.crowds,
                x.labels,
            )
            for at, x in enumerate(samples)
        ]
        boxes[name] = _Boxes(samples, *map(np.concatenate, zip(*columns, strict=True)))
    survey = Survey(
        name=dataset.name,
        format="in memory",
        folder=None,
        classes=dataset.classes,
        splits={split: _summary(each, dataset.classes) for split, each in boxes.items()},
        problems=[],
        notes=[*dataset.notes, *_notes(boxes, dataset.classes)],
    )
    return survey, boxes


def _order(problem: Problem) -> tuple[bool, str, str, int]:
    return not problem.blocks, problem.kind, problem.file, problem.line or 0


def _summary(boxes: _Boxes, classes: Sequence[str]) -> SplitSurvey:
    # YOLO's boxes have no size where their image cannot be read.
    is_sized = boxes.usable & (boxes.xywh[:, 2] > 0)
    sides = np.sqrt(boxes.xywh[is_sized, 2:].prod(axis=1))
    per_class = np.bincount(boxes.labels[boxes.usable], minlength=len(classes))
    sizes = np.histogram(boxes.areas[is_sized], [*_AREA_BOUNDS.values(), np.inf])[0]
    percentiles = (5, 50, 95) if len(sides) else ()
    return SplitSurvey(
        images=len(boxes.samples),
        empty_images=len(boxes.samples) - len(np.unique(boxes.owners)),
        boxes=int(boxes.usable.sum()),
        ignored_boxes=int((boxes.usable & boxes.crowds).sum()),
        per_class=dict(zip(classes, per_class.tolist(), strict=True)),
        sizes=dict(zip(_AREA_BOUNDS, sizes.tolist(), strict=True)),
        side_px={f"p{x}": round(float(np.percentile(sides, x)), 1) for x in percentiles} or None,
    )


def _notes(boxes: Mapping[str, _Boxes], classes: Sequence[str]) -> Iterator[str]:
    if not {"train", "val"} <= boxes.keys():
        yield (
            f"It lacks a {'val' if 'train' in boxes else 'train'} split, so training holds out "
            f"{HELD_OUT_SHARE:.0%} of {next(iter(boxes))} to validate on."
        )
        return
    learned, scored = (x.labels[x.usable & ~x.crowds] for x in (boxes["train"], boxes["val"]))
    for these, others, fate in (
        (scored, learned, "are in val but not in train, so they will score 0"),
        (learned, scored, "are in train but not in val, so the mAP leaves them out"),
    ):
        if names := [classes[label] for label in np.setdiff1d(these, others).tolist()]:
            yield f"Some classes {fate}: {some(names)}."


def _tiles(boxes: Mapping[str, _Boxes], unusable: Container[str]) -> list[Tile]:
    """From each split in turn: an image of each class, rarest first, and then any."""

    def of_split(split: str, each: _Boxes) -> Iterator[Tile]:
        _, firsts, counts = np.unique(each.labels, return_index=True, return_counts=True)
        others = np.random.default_rng(0).permutation(len(each.samples))
        for index in dict.fromkeys(
            np.append(each.owners[firsts[counts.argsort()]], others).tolist()
        ):
            image = (
                each.samples.images[index] if isinstance(each.samples, Table) else str(index + 1)
            )
            if image not in unusable:
                yield Tile(f"{split}: {name_of(image)}", each.samples[index])

    turns = zip_longest(*(of_split(split, each) for split, each in boxes.items()))
    tiles = islice(filter(None, chain.from_iterable(turns)), TILES)
    return sorted(tiles, key=lambda tile: list(boxes).index(tile.title.partition(":")[0]))
