"""Where COCO datasets keep their annotation files and their images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import IMAGE_FOLDERS, SPLIT_WORDS, split_of
from edgedet.datasets.tree import Tree, name_of, parent, parts_of, stem
from edgedet.errors import InputError

_ANNOTATION_NAME = re.compile(r"annotation|instances|^(train|val|valid|validation|test)\.")
# The official download keeps these beside the boxes, under the same split names.
_OTHER_TASKS = re.compile(r"/(captions|person_keypoints|image_info|panoptic|stuff)_")
_SPLIT_WORD = re.compile("|".join(SPLIT_WORDS), re.IGNORECASE)  # a quick test, among many images
_GLANCE_BYTES = 2**18


def annotation_files(root: str, tree: Tree) -> list[str]:
    """The JSON files at most two folders down that may be COCO annotations."""
    found: list[str] = []
    files = tree.files(root, (".json",), depth=2)
    for depth in (1, 2, 3):
        here = [
            file
            for file in files
            if file.count("/", len(root)) == depth
            and not _OTHER_TASKS.search(file, len(root))
            and may_be_coco(file)
        ]
        # The shallowest files are the dataset, unless they were split into train and val below.
        if {"train", "val"} <= {split_of(file, root) for file in here}:
            return here
        found = found or here
    return found


def files_by_split(source: str, tree: Tree) -> dict[str, str]:
    if Path(source).is_file():
        return {split_of(source, parent(parent(source))) or "train": source}
    found = defaultdict(list)
    for file in annotation_files(source, tree):
        found[split_of(file, source)].append(file)
    # Beside both train and val, a file that names no split is the whole that they were cut from.
    if not (found["train"] and found["val"]):
        found["train"] += found[None]
    for split in SPLITS:
        if len(found[split]) > 1:
            first, second = found[split][:2]
            raise InputError(
                f"Both {first} and {second} could be the {split} split. "
                "Put train, val or test in their names, or give the one file to use."
            )
    return {split: found[split][0] for split in SPLITS if found[split]}


def locate_images(file: str, split: str, names: Sequence[str], tree: Tree) -> list[str | None]:
    """The path of each image that a file names, under the one reading that finds the most."""
    best: list[str | None] = [None] * len(names)
    bases = list(dict.fromkeys(_image_folders(file, split, tree)))
    for paths in _spellings(names):
        written = {path[:-1] for path in paths}
        for base in bases:
            folders = {each: tree.follow(base, each) for each in written}
            if not any(folders.values()):
                continue
            found = [(at := folders[path[:-1]]) and tree.find(at, path[-1]) for path in paths]
            if all(found):
                return found
            best = max(best, found, key=lambda each: sum(map(bool, each)))
    return best


def _spellings(names: Sequence[str]) -> Iterator[list[tuple[str, ...]]]:
    """As written, then with ever fewer folders while none collide, then as from a URL."""
    plain = [unquote(name) for name in names]
    for spelling in [names] if plain == names else [names, plain]:
        whole = [tuple(parts_of(name) or [""]) for name in spelling]
        distinct = len(set(whole))
        yield whole
        for depth in range(min(max(map(len, whole)) - 1, 8), 0, -1):
            if len(set(tails := [path[-depth:] for path in whole])) == distinct:
                yield tails


def _image_folders(file: str, split: str, tree: Tree) -> list[str]:
    """Most specific first, since splits often reuse file names."""
    here = parent(file)
    bases = [
        base
        for folder in (here, parent(here))
        for base in (folder, *(tree.find(folder, name) for name in IMAGE_FOLDERS))
        if base
    ]
    own_name = stem(file).removeprefix("instances_")
    named = [
        folder.as_posix()
        for base in bases
        for name in sorted(tree.names(base), key=lambda name: name != own_name)
        if name == own_name or (_SPLIT_WORD.search(name) and split_of(name) == split)
        if (folder := Path(base, name)).is_dir()
    ]
    within = [f"{folder}/images" for folder in named]
    beside = [base for base in bases if f"{base}/".startswith(f"{here}/")]
    # A file in its split's own folder describes the images there.
    return [*(beside if split_of(name_of(here)) == split else []), *named, *within, *bases]


def may_be_coco(file: str) -> bool:
    """By the keys at either end or, since it may be cut off before them, by its name."""
    try:
        with Path(file).open("rb") as stream:
            text = stream.read(_GLANCE_BYTES)
            stream.seek(max(stream.tell(), Path(file).stat().st_size - _GLANCE_BYTES))
            text = (text + stream.read(_GLANCE_BYTES)).replace(b"\0", b"")
    except OSError:
        text = b""
    if text.lstrip().startswith(b"["):  # results, or a labelling tool's own tasks
        return False
    has_images = b'"images"' in text or b'"file_name"' in text
    has_labels = b'"categories"' in text or b'"category_id"' in text or b'"annotations"' in text
    return (has_images and has_labels) or bool(_ANNOTATION_NAME.search(name_of(file).lower()))
