"""One Pascal VOC file, with its faulty objects left out and reported."""

import re
from array import array
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from xml.etree.ElementTree import Element

from edgedet.datasets.problems import Problem
from edgedet.datasets.table import BEYOND_ANY_IMAGE, around, turned
from edgedet.documents import MOST_LABEL_BYTES, BadFile, class_name, parse_xml, read_bytes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Converters copy <pose>'s placeholder into <difficult>.
_FLAGS = {"": 0, "0": 0, "0.0": 0, "false": 0, "no": 0, "unspecified": 0}
_FLAGS |= {"1": 1, "1.0": 1, "true": 1, "yes": 1}
_class_name = lru_cache(4096)(class_name)  # so that a name is also stored once
_UNUSED = r"(?:<pose>[\w ]*</pose>\s*|<truncated>\d</truncated>\s*|<occluded>\d</occluded>\s*)*"
_PLAIN_OBJECT = re.compile(
    rf"<object>\s*<name>(\w[\w .-]*)</name>\s*{_UNUSED}"
    + rf"(?:<difficult>([01])</difficult>\s*{_UNUSED})?<bndbox>\s*"
    + "".join(rf"<{tag}>(-?\d{{1,8}}(?:\.\d+)?)</{tag}>\s*" for tag in _CORNERS)
    + r"</bndbox>\s*</object>",
    re.ASCII,
)


class Annotation(NamedTuple):
    filename: str
    size: tuple[int, int]
    names: list[str]
    rows: bytes  # with no labels yet
    problems: list[Problem]


def read_annotation(file: str) -> Annotation | None:
    """None for XML of another kind. Checked by hand, as models would take most of the time."""
    try:
        content = read_bytes(file, MOST_LABEL_BYTES)
        plain, document = _parsed(content, file)
        if document.tag != "annotation":
            return None
        width, height = _size(document.find("size"), file)
    except BadFile as error:
        return Annotation("", (0, 0), [], b"", [Problem.of(error)])

    objects, may_turn = list(document.iter("object")), b"rotation" in content
    names, rows, problems = [], array("d"), []
    for (name, flag, *corners), line in zip(plain, _lines(content, len(plain)), strict=True):
        names.append(_class_name(name))
        rows.fromlist([*_between(*map(float, corners)), 0, flag == "1", 0, line])
    for each, line in zip(objects, _lines(content, len(objects)), strict=True):
        try:
            if not (name := _class_name(each.findtext("name") or "")):
                raise ValueError("has no <name>")
            box = _box(each)
            if may_turn and (degrees := _rotation(each)):
                box = turned(box, degrees)
            flag = each.findtext("difficult", "")
            if flag not in _FLAGS and (flag := flag.strip().lower()) not in _FLAGS:
                raise ValueError(f"has {flag!r} for <difficult>, not 0 or 1")
        except ValueError as error:
            message = f"An object {error}. Correct or remove it."
            problems.append(Problem("malformed", file, message, line or None))
            continue
        names.append(name)
        # VOC neither asks for a difficult object nor faults its detection, as COCO does a crowd.
        rows.fromlist([*box, 0, _FLAGS[flag], 0, line])
    filename = (document.findtext("filename") or "").strip()
    return Annotation(filename, (width, height), names, rows.tobytes(), problems)


def _parsed(content: bytes, file: str) -> tuple[list[tuple[str, ...]], Element]:
    """The objects' fields and the rest, if all are in the usual form; or else the whole document.

    Making an element of every tag would take most of the time that a large dataset needs to open.
    """
    if content.isascii() and b"<!" not in content:
        pieces, step = _PLAIN_OBJECT.split(content.decode()), _PLAIN_OBJECT.groups + 1
        rest = "".join(pieces[::step])
        if "object" not in rest.lower() and "<annotation" in pieces[0] and "</annot" in pieces[-1]:
            with suppress(BadFile):  # whose line would be wrong
                fields = zip(*(pieces[start::step] for start in range(1, step)), strict=True)
                return list(fields), parse_xml(rest.encode(), file)
    return [], parse_xml(content, file)


def _size(size: Element | None, file: str) -> list[int]:
    if size is None:
        return [0, 0]
    try:
        texts = {tag: (size.findtext(tag) or "").strip() or "0" for tag in ("width", "height")}
        return [max(round(_number(text, tag)), 0) for tag, text in texts.items()]
    except ValueError as error:
        raise BadFile(file, f"Its <size> {error}. Correct or remove it.") from error


def _box(element: Element) -> tuple[float, float, float, float]:
    # Only an object's own <bndbox> counts: those of its <part>s are hands, feet and heads.
    box = element.find("bndbox")
    if box is None:
        outline = [x for x in element.iterfind("polygon//*") if x.tag.rstrip("0123456789") in "xy"]
        if not outline or len(outline) % 2:
            raise ValueError("has no <bndbox>")
        return around([_number(each.text, each.tag) for each in outline])
    left, top, right, bottom = [_number(box.findtext(tag), tag) for tag in _CORNERS]
    return _between(left, top, right, bottom)


def _between(x1: float, y1: float, x2: float, y2: float) -> tuple[float, float, float, float]:
    """A box dragged up or to the left is the same box."""
    return x1 if x1 < x2 else x2, y1 if y1 < y2 else y2, abs(x2 - x1), abs(y2 - y1)


def _rotation(element: Element) -> float:
    for each in element.iter("attribute"):
        if each.findtext("name") == "rotation":
            return _number(each.findtext("value"), "value")
    return 0


def _number(text: str | None, tag: str) -> float:
    try:
        if -BEYOND_ANY_IMAGE < (number := float(text or "")) < BEYOND_ANY_IMAGE:
            return number
    except ValueError:
        pass
    raise ValueError(f"has {text.strip()[:40]!r} for <{tag}>" if text else f"has no <{tag}>")


def _lines(content: bytes, objects: int) -> list[int]:
    """ElementTree keeps no lines. They are 0 where the text does not plainly show them."""
    before = content.split(b"<object>")[:-1] if objects else []
    if len(before) != objects:
        return [0] * objects
    return list(accumulate([each.count(b"\n") for each in before], initial=1))[1:]
