"""What can be wrong with a dataset. Readers collect it all, and their callers decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgedet.documents import BadFile
from edgedet.errors import InputError
from edgedet.escaping import printable

# The kinds that work can go on past, and what it does about them. Any other kind blocks.
HARMLESS = {
    "no label file": "Images with no label file are left out",
    "unlabelled folder": "Folders of images with no label files are left out",
    "no image": "Label files with no image are left out",
    "unlisted": "Labelled images that no split lists are left out",
    "unused folder": "Folders of labels that no split uses are left out",
    "unused file": "COCO files that no split uses are left out",
    "missing split": "Splits that are named but hold no labelled images are left out",
    "shortened path": "Paths that do not exist are read without their first folders",
    "no names": "Classes with no names go by their numbers",
    "repeated name": "Classes that share a name count as one",
    "no area": "Boxes with no area inside their image are not trained on",
    "crosses edge": "Boxes that cross their image's edge are cut to it for training",
    "repeated box": "Boxes that repeat another count twice",
    "repeated image": "Images that one file lists twice count twice",
    "shared image": "Images that are in two splits flatter the mAP",
    "listed twice": "Files that both train and val list are not trained on",
}


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    file: str
    message: str  # the cause, and the next step
    line: int | None = None
    blocks: bool = False  # whether other commands than `data` refuse it; set by its kind

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", self.kind not in HARMLESS)

    @classmethod
    def of(cls, error: BadFile, kind: str = "malformed") -> "Problem":
        return cls(kind, error.file, error.message, error.line)

    def __str__(self) -> str:
        return str(BadFile(self.file, self.message, self.line))


def require_harmless(problems: Sequence[Problem]) -> None:
    if blocking := [each for each in problems if each.blocks]:
        more = f" `edgedet data` lists all {len(blocking):,} such problems."
        raise InputError(f"{blocking[0]}{more if len(blocking) > 1 else ''}")


def as_notes(dataset: str, counts: Mapping[str, int]) -> list[str]:
    """A sentence for each kind of harmless problem."""
    return [
        f"{effect}: {counts[kind]:,} in {printable(dataset)}. See `edgedet data`."
        for kind, effect in HARMLESS.items()
        if counts.get(kind)
    ]
