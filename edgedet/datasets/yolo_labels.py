"""Which label file each image of a YOLO dataset has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from filecmp import cmp

from edgedet.datasets.layout import MASK_FOLDERS
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, name_of, parent, stem
from edgedet.datasets.yolo_config import is_names_file
from edgedet.datasets.yolo_file import looks_like_labels
from edgedet.images import IMAGE_SUFFIXES

_IMAGE_WORD = re.compile(r"jpegimages|images?|imgs?", re.IGNORECASE)
_LABEL_WORDS = ("labels", "label", "annotations")


def label_files(images: Iterable[str], tree: Tree, problems: list[Problem]) -> dict[str, str]:
    """By image. One with no label file is absent."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[parent(image)].append(image)
    file_of, claims = {}, dict[str, str]()
    # Where masks or previews share the photos' names, the folder named for images has first claim.
    for folder in sorted(by_folder, key=lambda each: not _IMAGE_WORD.fullmatch(name_of(each))):
        if name_of(folder).lower() in MASK_FOLDERS:
            continue
        places = [each for each in _label_folders(folder, tree) if _holds_text(each, tree)]
        for image in by_folder[folder]:
            name = f"{stem(image)}.txt"
            found = [file for each in places if (file := tree.find(each, name))] or [
                file for each in places if (file := tree.find(each, f"{name_of(image)}.txt"))
            ]
            if not found or is_names_file(found[0]):
                continue
            labels, *others = found
            for other in others:
                if parent(other) == folder and looks_like_labels(other) and not cmp(labels, other):
                    message = f"It and {other} both label {image}. Remove the older one."
                    problems.append(Problem("ambiguous", labels, message))
            if (first := claims.setdefault(labels, image)) == image:
                file_of[image] = labels
            elif not cmp(first, image, shallow=False):
                message = f"It could label {first} or {image}. Rename or remove one."
                problems.append(Problem("ambiguous", labels, message))
    return file_of


def left_over(file_of: dict[str, str], tree: Tree) -> Iterator[Problem]:
    """The label files that lie among those in use, and belong to no image in any split."""
    in_use = set(file_of.values())
    for labels, images in {parent(file): parent(image) for image, file in file_of.items()}.items():
        for name in tree.names(labels):
            file = f"{labels}/{name}"
            if file in in_use or not name.lower().endswith(".txt") or not looks_like_labels(file):
                continue
            if any(tree.find(images, stem(file) + suffix) for suffix in IMAGE_SUFFIXES):
                message = "No split lists its image. Add it to a list, if it should be used."
                yield Problem("unlisted", file, message)
            else:
                message = "No image is named like it. Restore that, or remove this file."
                yield Problem("no image", file, message)


def _label_folders(folder: str, tree: Tree) -> list[str]:
    """Likeliest first: the parallel folder, the images' own, and those near it."""
    parts = folder.split("/")
    last = next((at for at in range(len(parts))[::-1] if _IMAGE_WORD.search(parts[at])), None)
    parallel, near = [], []
    for word in _LABEL_WORDS:
        near += [[*parts, word], [*parts[:-1], word, parts[-1]], [*parts[:-1], word]]
        if last is not None:
            mirrored = [*parts[:last], _IMAGE_WORD.sub(word, parts[last])]
            parallel.append([*mirrored, *parts[last + 1 :]])
            near.append(mirrored)
    found = (tree.follow("", each) for each in [*parallel, parts, *near])
    return list(dict.fromkeys(filter(None, found)))


def _holds_text(folder: str, tree: Tree) -> bool:
    return any(name.lower().endswith(".txt") for name in tree.names(folder))
