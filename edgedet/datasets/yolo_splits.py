"""Which images each split of a YOLO dataset has, from paths written on any machine."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from edgedet.datasets.layout import SPLIT_WORDS, split_of
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, name_of, parent, parts_of, stem
from edgedet.datasets.yolo_config import Config
from edgedet.documents import BadFile, read_lines
from edgedet.images import IMAGE_SUFFIXES

_MOST_PARTS = 32  # of a path, counted from its end
_Path = tuple[list[str], int | None]  # where a written path may lead, likeliest first; its line


def loose_lists(root: str, tree: Tree) -> dict[str, list[str]]:
    """Lists of images such as train.txt, where nothing names them."""
    lists: dict[str, list[str]] = {}
    for file in tree.files(root, (".txt",), depth=0):
        if (split := split_of(name_of(file))) and is_list(file):
            lists.setdefault(split, []).append(name_of(file))
    return lists


def is_list(file: str) -> bool:
    try:
        lines = read_lines(file)[:10]
    except BadFile:
        return stem(file).lower() in SPLIT_WORDS  # so that its fault is reported
    return any(line.strip('"').lower().endswith(IMAGE_SUFFIXES) for _, line in lines)


def images_by_split(config: Config, tree: Tree, problems: list[Problem]) -> dict[str, list[str]]:
    here, base = config.home, parts_of(config.base)[-_MOST_PARTS:]
    # A folder that holds only configs stands for the one above it.
    is_aside = not any(Path(here, name).is_dir() for name in tree.names(here))
    own = [here, parent(here)] if is_aside else [here]
    bases = [*_folders(base, own, tree), *own, parent(here)]
    # Roboflow's `../train` means the folder inside, even if another dataset's lies above.
    first = parts_of(next(chain(*config.splits.values()), ""))
    is_one_off = first[:1] == [".."] and tree.follow(here, first[1:]) is not None
    splits, paths = {}, list[_Path]()
    for split, entries in config.splits.items():
        images: list[str] = []
        for entry in dict.fromkeys(entries):
            parts = parts_of(entry)
            if is_one_off and parts[:1] == [".."]:
                places = list(_places(parts[1:], [here, here], tree))
            else:
                places = list(_places(parts, bases, tree))
            paths.append((places, None))
            if (place := next(iter(places), None)) is None:
                if len(entries) > 1:  # the reader reports a split that has nothing
                    message = f"Its {split} split lists {entry}, which is missing. Correct that."
                    problems.append(Problem("missing image", config.file, message))
            elif Path(place).is_dir():
                images += tree.files(_with_images(place, tree), IMAGE_SUFFIXES)
            elif place.lower().endswith(IMAGE_SUFFIXES):
                images.append(place)
            else:
                faults: list[Problem] = []
                images += _listed(place, [parent(place), *bases], tree, faults)
                # Test images are often a download of their own, and nothing uses them unasked.
                problems += faults if images or split != "test" else []
        splits[split] = list(dict.fromkeys(images))
    problems += _copies(paths, config.file, here)
    return splits


def _copies(paths: list[_Path], file: str, home: str) -> Iterator[Problem]:
    """A copied dataset whose paths still lead to the original would be read without its edits."""
    in_use = {places[0] for places, _ in paths if places}
    for places, line in paths:
        own = next((each for each in places if each.startswith(f"{home}/")), None)
        is_copy = own and own not in in_use and places[0].endswith(own.removeprefix(home))
        if own and is_copy and not Path(own).samefile(places[0]):
            message = f"It names {places[0]}, but {own} lies beside it. Write the one to use."
            yield Problem("ambiguous", file, message, line)


def _with_images(folder: str, tree: Tree) -> str:
    """`train` stands for `train/images`, and not for masks or drawings beside that."""
    return tree.find(folder, "images") or folder


def _listed(file: str, bases: list[str], tree: Tree, problems: list[Problem]) -> Iterator[str]:
    try:
        lines = read_lines(file)
    except BadFile as error:
        problems.append(Problem.of(error))
        return
    folders, paths = dict[str, list[str]](), list[_Path]()
    for number, line in lines:
        written, slash, name = line.strip('"').replace("\\", "/").rpartition("/")
        if written not in folders:
            places = list(_places(parts_of(written + slash), bases, tree))
            paths.append((places, number))
            folders[written] = places + [_with_images(each, tree) for each in bases if not written]
        if image := next(filter(None, (tree.find(each, name) for each in folders[written])), None):
            yield image
        elif line[0] != "#":
            message = f"It lists {line[:200]}, which is missing. Restore it, or remove the line."
            problems.append(Problem("missing image", file, message, number))
    problems += _copies(paths, file, parent(file))


def _folders(parts: Sequence[str], bases: list[str], tree: Tree) -> list[str]:
    """Where `path` leads: as written, or with its first folders left off."""
    places = (tree.follow(base, parts[start:]) for start in range(len(parts)) for base in bases)
    return list(dict.fromkeys(filter(None, places)))


def _places(parts: list[str], bases: list[str], tree: Tree) -> Iterator[str]:
    """What exists of a path as written, then with ever fewer folders, then with `val` respelled."""
    parts = parts[-_MOST_PARTS:]
    # Without its split's own folder, a path would lead to every split's images.
    own = next((at for at in range(len(parts))[-2:] if parts[at].lower() in SPLIT_WORDS), None)
    spellings = [parts]
    if own is not None:
        split = SPLIT_WORDS[parts[own].lower()]
        words = [word for word, each in SPLIT_WORDS.items() if each == split]
        spellings += [[*parts[:own], word, *parts[own + 1 :]] for word in words]
    starts = range(max(len(parts), 1) if own is None else own + 1)
    # The last base is the folder above, where other datasets lie: only a whole path counts there.
    for tried, cuts in ((bases[:-1], starts), (bases[-1:], starts[:1])):
        for spelling in spellings:
            for start in cuts:
                yield from filter(None, (tree.follow(base, spelling[start:]) for base in tried))
