"""Which split each Pascal VOC file belongs to, and which image it describes."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import IMAGE_FOLDERS, SPLIT_WORDS, split_of
from edgedet.errors import InputError
from edgedet.images import IMAGE_SUFFIXES, find_files, find_images


def files_by_split(files: list[Path], root: Path, by_lists: bool) -> dict[str, list[Path]]:
    """By the lists in ImageSets/Main, or else by their folders' names."""
    by_home: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        own = (each.parent for each in file.parents if each.name.lower() == "annotations")
        by_home[next((each for each in own if each.is_relative_to(root)), root)].append(file)

    found: dict[str | None, list[Path]] = defaultdict(list)
    for home, own_files in by_home.items():
        listed = _listed(home, own_files) if by_lists else {}
        for split, members in listed.items():
            found[split] += members
        for file in sorted(set(own_files).difference(*listed.values())):
            found[None if listed else split_of(file.parent, root)].append(file)
    found["train"] = found["train"] or found[None]
    return {split: found[split] for split in SPLITS if found[split]}


def read_lines(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it so.") from error
    return [line.strip() for line in lines if line.strip()]


class ImageIndex:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in find_images(root):
            self._by_stem[image.stem].append(image)

    def described_by(self, file: Path, stated: str) -> Path:
        """The image named like the file wins, since renaming both leaves <filename> stale."""
        stated = PureWindowsPath(stated).name
        images = self._by_stem.get(file.stem) or self._by_stem.get(_stem(stated))
        if not images:
            raise InputError(
                f"No image in {self._root} is named like {file}. Restore it, or remove that file."
            )
        if len(images) == 1:
            return images[0]

        def nearness(image: Path) -> tuple[int, ...]:
            return (
                image.parent == file.parent,
                len(set(image.parent.parts) & set(file.parent.parts)),
                not set(image.relative_to(self._root).parts).isdisjoint(IMAGE_FOLDERS),  # no mask
                image.name == stated,
            )

        *_, second, first = sorted(images, key=nearness)
        if nearness(first) == nearness(second):
            raise InputError(f"{file} could describe {second} or {first}. Remove one of them.")
        return first


def _listed(home: Path, files: list[Path]) -> dict[str, list[Path]]:
    lists = {
        each.stem.lower(): each
        for folder in home.iterdir()
        if folder.name.lower() == "imagesets"
        for each in find_files(folder, (".txt",))
        if each.parent == folder or each.parent.name.lower() == "main"
    }
    by_split = {SPLIT_WORDS[name]: each for name, each in lists.items() if name in SPLIT_WORDS}
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem].append(file)

    def members(listing: Path) -> list[Path]:
        found = []
        for line in read_lines(listing):
            *folders, name = PureWindowsPath(line).parts or [line]
            matches = by_stem.get(name) or by_stem.get(_stem(name), [])
            if len(matches) > 1:
                matches = [each for each in matches if [each.parent.name] == folders[-1:]]
            if len(matches) != 1:
                raise InputError(
                    f"{listing} lists {line!r}, but no single XML file has that name. "
                    "Restore the file, or remove the line."
                )
            found += matches
        return sorted(set(found))

    splits = {split: members(listing) for split, listing in by_split.items()}
    if not splits.get("train") and "trainval" in lists:
        splits["train"] = sorted(set(members(lists["trainval"])) - set(splits.get("val", [])))
    return splits


def _stem(name: str) -> str:
    """Names hold dots of their own, so only a known suffix comes off."""
    return name.rpartition(".")[0] if name.lower().endswith((*IMAGE_SUFFIXES, ".xml")) else name
