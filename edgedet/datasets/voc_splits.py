"""Which split each Pascal VOC file belongs to."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path, PureWindowsPath

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import SPLIT_WORDS, split_of
from edgedet.datasets.voc_images import stem_of
from edgedet.errors import InputError
from edgedet.images import find_files

_LIST_WORDS = SPLIT_WORDS | {"trainval": "trainval"}


def files_by_split(files: list[Path], root: Path, images: Container[str]) -> dict[str, list[Path]]:
    """By the dataset's lists, or else by the names of folders. `images` holds images' stems."""
    by_home: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        own = (each.parent for each in file.parents if each.name.lower() == "annotations")
        by_home[next((each for each in own if each.is_relative_to(root)), root)].append(file)

    found: dict[str | None, list[Path]] = defaultdict(list)
    for home, own_files in by_home.items():
        listed = _listed(home, own_files, images)
        for split, members in listed.items():
            found[split] += members
        if not listed:
            for file in own_files:
                is_both = "trainval" in file.relative_to(root).parts
                found["train" if is_both else split_of(file.parent, root)].append(file)

    unsplit = found.pop(None, [])
    # Copies are the whole that the splits were cut from. Otherwise "train" could be a class.
    names = {file.name for members in found.values() for file in members}
    if found and (strays := [file for file in unsplit if file.name not in names]):
        name, (member, *_) = next(each for each in found.items() if each[1])
        raise InputError(
            f"{member} seems to be in the {name} split, but {len(strays)} files are in none, such "
            f"as {strays[0]}. List the splits in ImageSets/Main/train.txt and val.txt."
        )
    return {split: found[split] for split in SPLITS if found[split]} or {"train": unsplit}


def read_lines(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it so.") from error
    return [line.strip() for line in lines if line.strip()]


def _listed(home: Path, files: list[Path], images: Container[str]) -> dict[str, list[Path]]:
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem].append(file)

    def named_by(line: str, listing: Path) -> list[Path]:
        # A second column holds a class's flag, or the XML file's own path.
        for text in (line, line.rsplit(maxsplit=1)[0]):
            *folders, name = PureWindowsPath(text).parts or [text]
            matches = by_stem.get(name) or by_stem.get(stem_of(name), [])
            for depth in range(1, len(folders) + 1):
                if len(matches) > 1:
                    matches = [x for x in matches if x.parent.parts[-depth] == folders[-depth]]
            is_unlabelled = stem_of(name) in images and stem_of(name) not in by_stem
            if len(matches) == 1 or is_unlabelled:
                return matches
        raise InputError(
            f"{listing} lists {line!r}, but no single XML file has that name. "
            "Restore the file, or remove the line."
        )

    splits: dict[str, set[Path]] = defaultdict(set)
    for split, listing in _lists(home):
        splits[split].update(*(named_by(line, listing) for line in read_lines(listing)))
    if not any(splits.values()):
        return {}
    if not splits["train"]:
        splits["train"] = (splits["trainval"] or set(files) - splits["test"]) - splits["val"]
    return {split: sorted(splits[split]) for split in SPLITS}


def _lists(home: Path) -> list[tuple[str, Path]]:
    """Those named after a split; or else each class's, which VoTT writes; or else loose ones."""
    in_sets = [
        each
        for folder in home.iterdir()
        if folder.name.lower() == "imagesets"
        for each in find_files(folder, (".txt",))
        if each.parent == folder or each.parent.name.lower() == "main"
    ]

    def word(file: Path) -> str:
        return file.stem.lower().removesuffix("_list")

    for candidates in (
        [(word(each), each) for each in in_sets],
        [(word(each).rpartition("_")[2], each) for each in in_sets],
        [(word(each), each) for each in sorted(home.glob("*.txt"))],
    ):
        if lists := [(_LIST_WORDS[name], each) for name, each in candidates if name in _LIST_WORDS]:
            return lists
    return []
