"""One YOLO label file, with its faulty lines left out and reported."""

import math
import re
from array import array

from edgedet.datasets.problems import Problem
from edgedet.datasets.table import around
from edgedet.documents import MOST_LABEL_BYTES, BadFile, read_text

MOST_CLASSES = 100_000
# CVAT lets a box leave its image, so a share may pass 1. Past this, it is no share.
_MOST_SHARE = 2.0
_MOST_FAULTS = 1000  # in one file; by then it is clear that it holds something else
_LABEL_LINE = re.compile(r"^\s*\S+([\s,;]+[-+\d.][-+\d.eE]*){4}")


def looks_like_labels(file: str) -> bool:
    """Unlike a README, a list or a caption."""
    try:
        text = read_text(file, MOST_LABEL_BYTES)
    except BadFile:
        return False
    return any(_LABEL_LINE.match(line[:200]) for line in text[:4096].splitlines())


def read_labels(file: str, keypoint_values: int = 0) -> tuple[bytes, list[Problem]]:
    """Rows in shares of the image, whose labels are the file's own class ids."""
    try:
        text = read_text(file, MOST_LABEL_BYTES)
    except BadFile as error:
        return b"", [Problem.of(error)]
    rows, problems = array("d"), []
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.fromlist(_row(fields, keypoint_values, number))
            except ValueError as error:
                problems.append(Problem("malformed", file, str(error), number))
                if len(problems) == _MOST_FAULTS:
                    break
    return rows.tobytes(), problems


def _row(fields: list[str], keypoint_values: int, line: int) -> list[float]:
    try:
        label, *values = map(float, fields)
    except ValueError:
        label, values = math.nan, []
    if not math.isfinite(label + sum(values)):
        raise ValueError(
            f"{' '.join(fields)[:80]!r} is not all numbers. Write `class x y width height`, "
            "with spaces between them and points for decimals."
        )
    if not (label.is_integer() and 0 <= label < MOST_CLASSES):
        raise ValueError(f"The class is {fields[0][:20]}. Write a whole number, counted from 0.")
    if len(values) != 4:
        values = _shape(values, fields[-1], keypoint_values)
    if max(values) > _MOST_SHARE or min(values) < -_MOST_SHARE:
        raise ValueError(
            f"{max(values, key=abs):g} looks like pixels, but YOLO's coordinates run from 0 to 1. "
            "Divide them by the image's width and height."
        )
    if len(values) > 4:
        return [*around(values), 0, 0, label, line]
    x, y, width, height = values
    return [x - width / 2, y - height / 2, width, height, 0, 0, label, line]


def _shape(values: list[float], last: str, keypoint_values: int) -> list[float]:
    """A box's four values, or the corners of a polygon or of an oriented box."""
    count, may_be_track = len(values), last.isdecimal()  # CVAT ends a line with its track's id
    if keypoint_values:
        if count - 4 - keypoint_values in (0, may_be_track):
            return values[:4]
        raise ValueError(
            f"It has {count + 1} numbers, but kpt_shape asks for {keypoint_values + 5}. "
            "Correct one of them."
        )
    if count < 4:
        raise ValueError(f"It has {count + 1} of 5 numbers. Write `class x y width height`.")
    visibilities = set(values[6::3])
    if count % 3 == 1 and 2 in visibilities and visibilities <= {0, 1, 2}:
        raise ValueError("It seems to hold keypoints. State their kpt_shape in data.yaml.")
    if count % 2 and not may_be_track:
        raise ValueError(
            f"Its last number, {last[:20]}, could be a confidence or an angle, or be left from a "
            "cut-off polygon. If these are checked labels, remove it."
        )
    return values[: count - count % 2]
