"""Which label file each image of a YOLO dataset has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from filecmp import cmp
from itertools import chain, product

from edgedet.datasets.layout import MASK_FOLDERS, MAYBE_MASK_FOLDERS, among_masks
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, name_of, parent, stem
from edgedet.datasets.yolo_config import is_names_file
from edgedet.datasets.yolo_file import looks_like_labels
from edgedet.images import IMAGE_SUFFIXES

_IMAGE_WORD = re.compile(r"jpegimages|images?|imgs?", re.IGNORECASE)


def label_files(images: Iterable[str], tree: Tree, problems: list[Problem]) -> dict[str, str]:
    """By image. One with no label file is absent."""
    waiting = defaultdict(list)
    for image in images:
        if name_of(folder := parent(image)).lower() not in MASK_FOLDERS:
            waiting[folder].append(image)
    file_of: dict[str, str] = {}
    for places_for, may_be_masks in product((_usual_places, _places_near), (False, True)):
        # Previews and masks share their photos' names, and must not take the labels from them.
        taken, claims = set(file_of.values()), dict[str, str]()
        for folder, members in list(waiting.items()):
            if (name_of(folder).lower() in MAYBE_MASK_FOLDERS) != may_be_masks:
                continue
            found = (tree.follow("", each) for each in places_for(folder.split("/")))
            places = [x for x in dict.fromkeys(filter(None, found)) if _holds_text(x, tree)]
            files = [_label_file(x, places, tree, problems) for x in members if places]
            has_masks = may_be_masks and not taken.isdisjoint(files)
            for image, file in zip(members, files, strict=False):
                if file is None or file in taken:
                    continue
                waiting.pop(folder, None)
                first = claims.setdefault(file, image)
                if has_masks:
                    problems.append(Problem("ambiguous", file, among_masks(image)))
                elif first == image or cmp(first, image, shallow=False):
                    file_of[image] = file
                else:
                    message = f"It could label {first} or {image}. Rename or remove one."
                    problems.append(Problem("ambiguous", file, message))
    return file_of


def _label_file(image: str, places: list[str], tree: Tree, problems: list[Problem]) -> str | None:
    for name in (f"{stem(image)}.txt", f"{name_of(image)}.txt"):
        found = [file for each in places if (file := tree.find(each, name))]
        if len(found) > 1:  # one may be a caption
            found = list(filter(looks_like_labels, found)) or found[:1]
        if found and not is_names_file(found[0]):
            for other in found[1:]:
                if not cmp(found[0], other, shallow=False):
                    message = f"It and {other} both label {image}. Remove the older one."
                    problems.append(Problem("ambiguous", found[0], message))
            return found[0]
    return None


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


def unused_folders(roots: list[str], file_of: dict[str, str], tree: Tree) -> Iterator[Problem]:
    seen = set(map(parent, file_of.values()))
    for file in chain(*(tree.files(root, (".txt",)) for root in roots)):
        if parent(file) not in seen and looks_like_labels(file):
            seen.add(parent(file))
            message = f"No split uses its labels, such as {name_of(file)}. Name it, if one should."
            yield Problem("unused folder", parent(file), message)


def _usual_places(parts: list[str]) -> Iterator[list[str]]:
    """The folder with `labels` for `images` in its path, and the images' own."""
    for at, name in _renamed(parts, "labels"):
        yield [*parts[:at], name, *parts[at + 1 :]]
    yield parts


def _places_near(parts: list[str]) -> Iterator[list[str]]:
    for word in ("labels", "label", "annotations"):
        yield from ([*parts, word], [*parts[:-1], word, parts[-1]], [*parts[:-1], word])
        for at, name in _renamed(parts, word):
            yield from ([*parts[:at], name, *parts[at + 1 :]], [*parts[:at], name])


def _renamed(parts: list[str], word: str) -> list[tuple[int, str]]:
    """The folders on a path that are named for images, last first, with a word in place of that."""
    renamed = [(at, _IMAGE_WORD.sub(word, name)) for at, name in enumerate(parts)]
    return [(at, name) for at, name in reversed(renamed) if name != parts[at]]


def _holds_text(folder: str, tree: Tree) -> bool:
    return any(name.lower().endswith(".txt") for name in tree.names(folder))
