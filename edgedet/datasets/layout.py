"""What the names of files and folders say, in any format."""

import re
from pathlib import Path

IMAGE_FOLDERS = ("images", "Images", "JPEGImages", "data")
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "minival": "val",
    "eval": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


def split_of(file: Path, root: Path) -> str | None:
    """The split that a file's name gives, or else the name of a folder on the way to it."""
    for name in reversed(file.relative_to(root).parts):
        words = re.findall(r"[a-z]+", name.lower())
        splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
        if splits:
            return "test" if splits[-2:] == ["test", "val"] else splits[-1]  # COCO's test-dev
    return None


def dataset_folder(source: Path) -> Path:
    """The folder of the whole dataset, given it, its annotations' folder or a file in either."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    return folder.parent if folder.name.lower() == "annotations" else folder
