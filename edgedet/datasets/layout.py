"""What the names of files and folders say, in any format."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from edgedet.catalog import SPLITS
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import name_of, parent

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
# Masks are pictures too, and have their photos' names.
MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks", "mask", "trimaps"}


@lru_cache(maxsize=4096)
def split_of(path: str, root: str = "") -> str | None:
    """The split that a file's name gives, or else the name of a folder on the way to it."""
    for name in reversed(path.removeprefix(root).split("/")):
        words = re.findall(r"[a-z]+", name.lower())
        splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
        if splits:
            return "test" if splits[-2:] == ["test", "val"] else splits[-1]  # COCO's test-dev
    return None


def dataset_folder(folder: str) -> str:
    """The folder of the whole dataset, given it or that of its annotations."""
    return parent(folder) if name_of(folder).lower() in ("annotations", "labels") else folder


def by_folder(files: Iterable[str], root: str) -> dict[str | None, list[str]]:
    """Files by the split that their folders name."""
    found = defaultdict(list)
    for file in files:
        folder = parent(file)
        is_both = "/trainval/" in f"{folder.removeprefix(root)}/"
        found["train" if is_both else split_of(folder, root)].append(file)
    return found


def settled(found: dict[str | None, list[str]], problems: list[Problem]) -> dict[str, list[str]]:
    """Decide what the files in no split are: the only split, or the whole that was cut up."""
    splits = {split: found[split] for split in SPLITS if found.get(split)}
    unsplit = found.get(None, [])
    if not (splits and unsplit):
        return splits or {"train": unsplit}
    names = {name_of(file) for members in splits.values() for file in members}
    if strays := [file for file in unsplit if name_of(file) not in names]:
        split, (member, *_) = next(iter(splits.items()))
        message = (
            f"It seems to be in the {split} split, but {len(strays)} files are in none, such as "
            f"{strays[0]}. List the splits in train.txt and val.txt."
        )
        problems.append(Problem("ambiguous", member, message))  # "train" could be a class
    return splits


def unlabelled(images: Sequence[str], labelled: Collection[str], suffix: str) -> Iterator[Problem]:
    """Nobody has said what these show, so they are neither learned from nor scored."""
    left_out = defaultdict(list)
    for image in images:
        if image not in labelled:
            left_out[parent(image)].append(image)
    in_use = set(map(parent, labelled)) if left_out else set()
    for folder, members in left_out.items():
        if name_of(folder).lower() in MASK_FOLDERS:
            continue
        if folder in in_use or len(members) == 1:
            advice = f"Label it, or give it a {suffix} file with no objects if it shows none."
            for image in members:
                yield Problem("no label file", image, f"It has no label file. {advice}")
        else:
            message = f"None of its {len(members):,} images, such as {name_of(members[0])}, has a"
            yield Problem("unlabelled folder", folder, f"{message} label file. Label them.")
