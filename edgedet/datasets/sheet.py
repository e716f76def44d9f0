"""A contact sheet: some of a dataset's images, with their boxes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from edgedet.datasets.dataset import Sample, within
from edgedet.drawing import draw_boxes
from edgedet.escaping import printable
from edgedet.images import Image

TILES, COLUMNS = 20, 5
_SIDE, _GAP, _TITLE_HEIGHT = 384, 8, 22
_MOST_CAPTIONS = 8  # past this, only each class's first box is named
_BACKGROUND = 32
_MAKER = "edgedet contact sheet"


class Tile(NamedTuple):
    title: str
    sample: Sample


def write_sheet(tiles: Sequence[Tile], classes: Sequence[str], path: Path) -> None:
    pictures = [_picture(each.sample, classes) for each in tiles]
    cell_width = max(_SIDE // 2, *(each.shape[1] for each in pictures))
    rows = [
        _row(tiles[start : start + COLUMNS], pictures[start : start + COLUMNS], cell_width)
        for start in range(0, len(tiles), COLUMNS)
    ]
    info = PngInfo()
    info.add_text("Software", _MAKER)
    PIL.Image.fromarray(np.vstack(rows)[..., ::-1]).save(path, "PNG", pnginfo=info)


def is_sheet(path: Path) -> bool:
    with suppress(OSError, ValueError), PIL.Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == _MAKER
    return False


def _picture(sample: Sample, classes: Sequence[str]) -> Image:
    image = sample.read()
    frame = np.array(image.shape[1::-1], np.float64)
    size = (frame * _SIDE / frame.max()).round().clip(min=1)
    small = cv2.resize(image, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
    corners, has_area = within(sample.xywh, frame)
    labels = sample.labels[has_area].tolist()
    captions = [
        printable(classes[label])[:40] + " (ignored)" * is_crowd
        for label, is_crowd in zip(labels, sample.crowds[has_area].tolist(), strict=True)
    ]
    if len(captions) > _MOST_CAPTIONS:
        firsts = {captions.index(each) for each in set(captions)}
        captions = [each if at in firsts else "" for at, each in enumerate(captions)]
    boxes = corners[has_area] * np.tile(size / frame, 2)
    return draw_boxes(np.asarray(small, np.uint8), boxes, labels, captions)


def _row(tiles: Iterable[Tile], pictures: Sequence[Image], cell_width: int) -> Image:
    height = _TITLE_HEIGHT + max(len(each) for each in pictures) + _GAP
    row = np.full((height, _GAP + COLUMNS * (cell_width + _GAP), 3), _BACKGROUND, np.uint8)
    for column, (tile, picture) in enumerate(zip(tiles, pictures, strict=True)):
        left = _GAP + column * (cell_width + _GAP)
        cell = np.full((height, cell_width, 3), _BACKGROUND, np.uint8)
        cell[_TITLE_HEIGHT : _TITLE_HEIGHT + len(picture), : picture.shape[1]] = picture
        title, corner = printable(tile.title), (0, _TITLE_HEIGHT - 6)
        cv2.putText(cell, title, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (230,) * 3, 1, cv2.LINE_AA)
        row[:, left : left + cell_width] = cell
    return row
