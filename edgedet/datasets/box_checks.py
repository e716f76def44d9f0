"""What can be wrong with boxes, in any format."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from edgedet.datasets.dataset import within
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import LABEL, Table
from edgedet.datasets.tree import name_of

# Rounding and counting from 1 put many a box this far over the edge.
SLACK_PIXELS, SLACK_SHARE = 1.001, 0.002
_MESSAGES = {
    "no area": "has no area inside the image. Redraw or remove it.",
    "crosses edge": "crosses the image's edge. Check that it belongs to this image.",
    "repeated box": "repeats another. Remove one.",
}


def faulty_boxes(table: Table) -> dict[str, NDArray[np.intp]]:
    """The rows with each kind of harmless problem."""
    xywh, frames = table.rows[:, :4], table.frames()
    has_area = within(xywh, frames)[1]
    slack = SLACK_SHARE if table.is_relative else SLACK_PIXELS
    is_over = (xywh[:, :2] < -slack) | (xywh[:, :2] + xywh[:, 2:] > frames + slack)
    return {
        "no area": np.flatnonzero(~has_area),
        "crosses edge": np.flatnonzero(has_area & is_over.any(axis=1)),
        "repeated box": _repeated(table),
    }


def box_problems(table: Table, classes: Sequence[str]) -> Iterator[Problem]:
    owners = table.owners()
    for kind, rows in faulty_boxes(table).items():
        for owner, row in zip(owners[rows].tolist(), table.rows[rows].tolist(), strict=True):
            box = f"box of {classes[int(row[LABEL])]} in {name_of(table.images[owner])}"
            yield _at(table, owner, row[-1], kind, f"A {box} {_MESSAGES[kind]}")


def misread_boxes(table: Table) -> Iterator[Problem]:
    """Where boxes that should be in pixels plainly follow another format's convention."""
    if table.is_relative or not len(table.rows):
        return
    xywh, owners, frames = table.rows[:, :4], table.owners(), table.frames()
    is_tiny = (np.abs(xywh) <= 1.01).all(axis=1)
    is_share = is_tiny & (xywh[:, 2:] > 0).all(axis=1) & (xywh % 1 != 0).any(axis=1)
    has_pixels = np.bincount(owners, ~is_tiny) > 0
    suspects = np.flatnonzero(is_share & ~has_pixels[owners])
    for row in suspects[np.unique(owners[suspects], return_index=True)[1]]:
        message = (
            f"The boxes of {name_of(table.images[owners[row]])} run from 0 to 1, but this format "
            "counts in pixels. Multiply them by the image's width and height."
        )
        yield _at(table, owners[row], table.rows[row, -1], "ambiguous", message)

    limits = frames + SLACK_PIXELS
    is_over = (xywh[:, :2] + xywh[:, 2:] > limits).any(axis=1)
    fit_as_corners = ((xywh[:, :2] <= xywh[:, 2:]) & (xywh[:, 2:] <= limits)).all()
    if fit_as_corners and is_over.sum() >= max(5, len(xywh) / 3):
        row = is_over.argmax()
        message = (
            f"Like this one, {is_over.mean():.0%} of the boxes leave their image, yet all would "
            "fit if their width and height were a second corner. Write a width and a height."
        )
        yield _at(table, owners[row], table.rows[row, -1], "ambiguous", message)


def _repeated(table: Table) -> NDArray[np.intp]:
    keys = np.column_stack([table.owners(), table.rows[:, :4], table.rows[:, LABEL]])
    # Any mix of the columns puts equal rows side by side, with one sort instead of six.
    order = np.argsort((keys * np.sqrt([2e12, 3, 5, 7, 11, 13])).sum(axis=1), kind="stable")
    keys = keys[order]
    return np.sort(order[1:][(keys[1:] == keys[:-1]).all(axis=1)])


def _at(table: Table, owner: int, place: float, kind: str, message: str) -> Problem:
    if place < 0:
        return Problem(kind, table.files[owner], f"annotations.{int(-place) - 1}: {message}")
    return Problem(kind, table.files[owner], message, int(place) or None)
