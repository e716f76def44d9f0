"""Which images each split of a YOLO dataset has, from paths written on any machine."""

from collections.abc import Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import SPLIT_WORDS, split_of
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, is_within, name_of, parent, parts_of, stem
from edgedet.datasets.yolo_config import Config
from edgedet.documents import BadFile, read_lines
from edgedet.images import IMAGE_SUFFIXES

_MOST_PARTS = 32  # of a path, counted from its end


class _Place(NamedTuple):
    path: str
    dropped: tuple[str, ...] = ()  # the folders that were left off the written path to get here


class _Entry(NamedTuple):
    split: str
    written: str
    place: _Place
    images: list[str]


_Path = tuple[list[_Place], int | None]  # where a written path may lead, likeliest first; its line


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
    every = list(map(parts_of, chain(*config.splits.values())))
    one_off = {_shape(x) for x in every if x[:1] == [".."] and tree.follow(here, x[1:])}
    has_own = one_off or any(is_within(tree.follow(here, x) or "", here) for x in every)
    found, paths, reached = list[_Entry](), list[_Path](), dict[str, _Place]()
    for split in filter(config.splits.get, SPLITS):
        entries = config.splits[split]
        line, has_images = config.lines.get(split), False
        for entry in dict.fromkeys(entries):
            parts = parts_of(entry)
            if _shape(parts) in one_off:
                places = list(_places(parts[1:], [here, here], tree))
            else:
                places = list(_places(parts, bases, tree))
            # Beside paths that lead inside, one that leads up and out is meant so: this is no copy.
            is_meant = parts[:1] == [".."] and has_own
            paths.append((places[:1] if is_meant else places, line))
            if not places:
                if len(entries) > 1:  # the reader reports a split that has nothing
                    message = f"Its {split} split lists {entry}, which is missing. Correct that."
                    problems.append(Problem("missing image", config.file, message, line))
                continue
            path, dropped = places[0]
            if Path(path).is_dir():
                images = tree.files(path := _with_images(path, tree), IMAGE_SUFFIXES)
            elif path.lower().endswith(IMAGE_SUFFIXES):
                images = [path]
            else:
                faults: list[Problem] = []
                images = list(_listed(path, [parent(path), *bases], reached, tree, faults))
                # Test images are often a download of their own, and nothing uses them unasked.
                problems += faults if images or has_images or split != "test" else []
            has_images |= bool(images)
            found.append(_Entry(split, entry, _Place(path, dropped), images))
    problems += [*_copies(paths, config.file, here), *_shortened(found, config)]
    return {
        split: list(dict.fromkeys(chain(*(each.images for each in found if each.split == split))))
        for split in config.splits
    }


def _shape(parts: list[str]) -> tuple[str, ...]:
    """What the paths of one export's splits have in common."""
    return tuple("*" if split_of(part) else part for part in parts)


def _shortened(entries: list[_Entry], config: Config) -> Iterator[Problem]:
    """The paths of a dataset that was moved all lose the same folders. Any other is in doubt."""
    if len({each.place.dropped for each in entries}) == 1:
        return
    for split, written, (path, dropped), _ in (x for x in entries if x.place.dropped):
        message = f"Its {split} split lists {written}, which is missing"
        for other in (x for x in entries if x.place.dropped != dropped):
            if any(is_within(each, path) for each in [other.place.path, *other.images]):
                kind = "ambiguous"
                message += f", and {path} holds the images of {other.written}. Correct the path."
                break
        else:
            kind = "shortened path"
            message += f", so {path} is read. Correct the path."
        yield Problem(kind, config.file, message, config.lines.get(split))


def _copies(paths: list[_Path], file: str, home: str) -> Iterator[Problem]:
    """A copied dataset whose paths still lead to the original would be read without its edits."""
    in_use = {places[0].path for places, _ in paths if places}
    for places, line in paths:
        own = next((each.path for each in places if each.path.startswith(f"{home}/")), None)
        if own and own not in in_use:
            used = places[0].path
            if used.endswith(own.removeprefix(home)) and not Path(own).samefile(used):
                message = f"It names {used}, but {own} lies beside it. Write the one to use."
                yield Problem("ambiguous", file, message, line)


def _with_images(folder: str, tree: Tree) -> str:
    """`train` stands for `train/images`, and not for masks or drawings beside that."""
    return tree.find(folder, "images") or folder


def _listed(
    file: str, bases: list[str], reached: dict[str, _Place], tree: Tree, problems: list[Problem]
) -> Iterator[str]:
    """`reached` keeps how any list came to each image."""
    try:
        lines = read_lines(file)
    except BadFile as error:
        problems.append(Problem.of(error))
        return
    folders, paths = dict[str, list[_Place]](), list[_Path]()
    for number, line in lines:
        written, slash, name = line.strip('"').replace("\\", "/").rpartition("/")
        if written not in folders:
            places = list(_places(parts_of(written + slash), bases, tree))
            paths.append((places, number))
            folders[written] = places + [
                _Place(_with_images(x, tree)) for x in bases if not written
            ]
        for place in folders[written]:
            if image := tree.find(place.path, name):
                if reached.setdefault(image, place).dropped != place.dropped:
                    message = (
                        f"It lists {line[:200]}, but another path leads to {image} too, once "
                        "missing folders are dropped. Correct the paths."
                    )
                    problems.append(Problem("ambiguous", file, message, number))
                yield image
                break
        else:
            if line[0] == "#":
                continue
            message = f"It lists {line[:200]}, which is missing. Restore it, or remove the line."
            problems.append(Problem("missing image", file, message, number))
    problems += _copies(paths, file, parent(file))


def _folders(parts: Sequence[str], bases: list[str], tree: Tree) -> list[str]:
    """Where `path` leads: as written, or with its first folders left off."""
    places = (tree.follow(base, parts[start:]) for start in range(len(parts)) for base in bases)
    return list(dict.fromkeys(filter(None, places)))


def _places(parts: list[str], bases: list[str], tree: Tree) -> Iterator[_Place]:
    """What exists of a path as written or with `val` respelled, then with ever fewer folders."""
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
    for tried, spelled, cuts in (
        (bases[:-1], spellings, starts[:1]),
        (bases[-1:], spellings[:1], starts[:1]),
        (bases[:-1], spellings, starts[1:]),
        (bases[-1:], spellings[1:], starts[:1]),
    ):
        for spelling, start, base in product(spelled, cuts, tried):
            if path := tree.follow(base, spelling[start:]):
                yield _Place(path, tuple(parts[:start]))
