"""Where COCO datasets keep their annotation files and their images."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from edgedet.datasets.layout import IMAGE_FOLDERS, split_of
from edgedet.errors import InputError

_ANNOTATION_NAME = re.compile(r"annotation|instances|^(train|val|valid|validation|test)\.")
# The official download keeps these beside the boxes, under the same split names.
_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")


def annotation_files(root: Path) -> list[Path]:
    """The JSON files at most two folders down that may be COCO annotations."""
    found: list[Path] = []
    for pattern in ("*", "*/*", "*/*/*"):
        here = [
            path
            for path in sorted(root.glob(f"{pattern}.[jJ][sS][oO][nN]"))
            if not any(
                part.startswith((".", *_OTHER_TASKS)) for part in path.relative_to(root).parts
            )
            and path.is_file()
            and _may_be_coco(path)
        ]
        # The shallowest files are the dataset, unless they were split into train and val below.
        if {"train", "val"} <= {split_of(path, root) for path in here}:
            return here
        found = found or here
    return found


def locate_images(file: Path, split: str, names: Sequence[str]) -> list[Path]:
    """The path of each image that an annotation file names."""
    # PureWindowsPath splits at either kind of slash.
    written = [PureWindowsPath(name) for name in names]
    spellings = (
        [Path(name.as_posix()) for name in written],
        [Path(name.name) for name in written],
    )
    # Bare names serve where the written folders do not exist here, unless two would collide.
    usable = [paths for paths in spellings if len(set(paths)) == len(set(written))]
    fewest: list[Path] | None = None
    for paths in usable:
        for folder in _image_folders(file, split):
            missing = [path for path in paths if not (folder / path).is_file()]
            if not missing:
                return [folder / path for path in paths]
            if fewest is None or len(missing) < len(fewest):
                fewest = [folder / path for path in missing]
    assert fewest is not None
    if len(fewest) == len(names):
        raise InputError(
            f"None of the images in {file} was found; the first is {names[0]}. "
            f"Put them beside it, or in a folder named {split} or images."
        )
    raise InputError(
        f"{len(fewest)} of the images in {file} are missing; the first is {fewest[0]}. "
        "Restore them, or remove them from the file."
    )


def _image_folders(file: Path, split: str) -> list[Path]:
    """Most specific first, since splits often reuse file names."""
    here = file.parent
    bases = [
        base
        for parent in (here.resolve(), here.resolve().parent)
        for base in (parent, *(parent / name for name in IMAGE_FOLDERS))
        if base.is_dir()
    ]
    own_name = file.stem.removeprefix("instances_")
    named = [
        folder
        for base in bases
        for folder in sorted(base.iterdir(), key=lambda path: (path.name != own_name, path))
        if folder.is_dir() and (folder.name == own_name or split_of(folder, base) == split)
    ]
    within = [folder / "images" for folder in named]
    beside = [base for base in bases if base.is_relative_to(here.resolve())]
    # A file in its split's own folder describes the images there.
    in_own_folder = split_of(here.resolve(), here.resolve().parent) == split
    return [*(beside if in_own_folder else []), *named, *within, *bases]


def _may_be_coco(path: Path) -> bool:
    """It has COCO's keys or, since it may be cut off before them, an annotation file's name."""
    text = path.read_bytes()
    if b'"annotations"' in text or (b'"categories"' in text and b'"images"' in text):
        return True
    is_results_list = text.startswith(b"[")
    return not is_results_list and bool(_ANNOTATION_NAME.search(path.name.lower()))
