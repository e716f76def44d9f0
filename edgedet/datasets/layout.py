"""What the names of files and folders say, in any format."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from filecmp import cmp
from functools import cache, lru_cache
from itertools import accumulate, chain

from edgedet.catalog import SPLITS
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import name_of, parent, stem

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
MASK_FOLDERS = {"segmentationclass", "segmentationobject", "trimaps"}
# These hold masks, or else photos of people who wear them.
MAYBE_MASK_FOLDERS = {"masks", "mask"}

Grouped = dict[str | None, list[str]]  # files by split, with None for those in none
ImageOf = Callable[[str], str | None]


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


def by_folder(files: Iterable[str], root: str) -> Grouped:
    """Files by the split that their folders name."""
    found = defaultdict(list)
    for file in files:
        folder = parent(file)
        is_both = "/trainval/" in f"{folder.removeprefix(root)}/"
        found["train" if is_both else split_of(folder, root)].append(file)
    return found


def by_export(found: Grouped, root: str) -> Grouped:
    """CVAT calls a lone subset `train`, so a `val` folder with only that is the val split."""

    @cache
    def outermost(folder: str) -> str:
        steps = accumulate(folder.removeprefix(root).split("/"), "{}/{}".format)
        return next(filter(split_of, steps), "")

    tops = {split: {outermost(parent(file)) for file in files} for split, files in found.items()}
    alone = tops.pop("train", set()).difference(*tops.values())
    moved = {top for top in alone if split_of(top) in ("val", "test")}
    if not moved or (len(alone) == 1 and not any(tops.values())):
        return found
    regrouped: Grouped = defaultdict(list)
    for split, files in found.items():
        for file in files:
            top = outermost(parent(file))
            regrouped[split_of(top) if top in moved else split].append(file)
    return regrouped


def strays(files: Sequence[str], members: Iterable[str], image_of: ImageOf = str) -> list[str]:
    """The files whose image is not that of a member with their name, nor a copy of it."""
    namesakes = defaultdict(list)
    for member in members if files else []:
        namesakes[name_of(member)].append(member)

    def are_alike(file: str, member: str) -> bool:
        first, second = image_of(file), image_of(member)
        if not (first and second):
            first, second = file, member
        with suppress(OSError):
            return first == second or cmp(first, second, shallow=False)
        return False

    return [x for x in files if not any(are_alike(x, each) for each in namesakes[name_of(x)])]


def settled(
    found: Grouped, problems: list[Problem], image_of: ImageOf = str
) -> dict[str, list[str]]:
    """Decide what the files in no split are: the only split, or the whole that was cut up."""
    splits = {split: found[split] for split in SPLITS if found.get(split)}
    unsplit = found.get(None, [])
    if not (splits and unsplit):
        return splits or {"train": unsplit}
    if others := strays(unsplit, chain(*splits.values()), image_of):
        split, (member, *_) = next(iter(splits.items()))
        message = (
            f"It seems to be in the {split} split, but {len(others)} files are in none, such as "
            f"{others[0]}. List the splits in train.txt and val.txt."
        )
        problems.append(Problem("ambiguous", member, message))  # "train" could be a class
    return splits


def among_masks(image: str) -> str:
    """What to say of a label file whose only image is in a folder where others are masks."""
    return (
        f"No image is named like it but {image}, which lies among masks. Put its photo elsewhere."
    )


def unlabelled(
    images: Sequence[str], labelled: Collection[str], lacks: str, empty: str
) -> Iterator[Problem]:
    """Nobody has said what these show, so they are neither learned from nor scored."""
    left_out = defaultdict(list)
    for image in images:
        if image not in labelled:
            left_out[parent(image)].append(image)
    in_use = set(map(parent, labelled)) if left_out else set()
    stems = cache(lambda: set(map(stem, labelled)))
    for folder, members in left_out.items():
        if name_of(folder).lower() in MAYBE_MASK_FOLDERS and folder not in in_use:
            members = [image for image in members if stem(image) not in stems()]
        if name_of(folder).lower() in MASK_FOLDERS or not members:
            continue
        if folder in in_use or len(members) == 1:
            advice = f"Label it, or give it {empty} with no objects if it shows none."
            for image in members:
                yield Problem("no label file", image, f"It has no {lacks}. {advice}")
        else:
            message = (
                f"Its {len(members):,} images, such as {name_of(members[0])}, have no {lacks}."
            )
            yield Problem("unlabelled folder", folder, f"{message} Label them.")
