"""Which split each Pascal VOC file belongs to."""

from collections import defaultdict
from collections.abc import Container

from edgedet.catalog import SPLITS
from edgedet.datasets.layout import SPLIT_WORDS, Grouped, by_export, by_folder, settled
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, folded, name_of, parent, parts_of, stem
from edgedet.datasets.voc_images import ImageIndex, stem_of
from edgedet.documents import BadFile, read_lines

_LIST_WORDS = SPLIT_WORDS | {"trainval": "trainval"}


def files_by_split(
    files: list[str], root: str, images: ImageIndex, tree: Tree, problems: list[Problem]
) -> dict[str, list[str]]:
    """By the dataset's lists, or else by the names of folders."""
    by_home = defaultdict(list)
    for file in files:
        end = file.lower().rfind("/annotations/", len(root))
        by_home[file[:end] if end >= 0 else root].append(file)

    found: Grouped = defaultdict(list)
    is_listed_at_top = False
    for home, own_files in by_home.items():
        listed = _listed(_lists(home, tree), own_files, images, problems)
        is_listed_at_top |= home == root and bool(listed)
        for split, members in (listed or by_folder(own_files, root)).items():
            found[split] += members
    return settled(
        found if is_listed_at_top else by_export(found, root), problems, images.likeliest
    )


def _listed(
    lists: list[tuple[str, str]], files: list[str], images: Container[str], problems: list[Problem]
) -> Grouped:
    by_stem = defaultdict(list)
    for file in files if lists else []:
        by_stem[folded(stem(file))].append(file)

    def named_by(line: str) -> list[str] | None:
        if len(matches := by_stem.get(folded(line), [])) == 1:
            return matches
        # A second column holds a class's flag, or the XML file's own path.
        for text in (line, line.rsplit(maxsplit=1)[0]):
            *folders, name = parts_of(text.strip('"')) or [text]
            matches = by_stem.get(folded(name)) or by_stem.get(folded(stem_of(name)), [])
            if len(matches) > 1:
                matches = [each for each in matches if stem(each) in (name, stem_of(name))]
            for depth in range(1, len(folders) + 1):
                if len(matches) > 1:
                    matches = [x for x in matches if x.split("/")[-depth - 1] == folders[-depth]]
            is_unlabelled = stem_of(name) in images and folded(stem_of(name)) not in by_stem
            if len(matches) == 1 or is_unlabelled:
                return matches
        return None

    splits: dict[str, set[str]] = defaultdict(set)
    for split, listing in lists:
        try:
            for number, line in read_lines(listing):
                if (matches := named_by(line)) is None and line[0] != "#":
                    message = (
                        f"It lists {line[:200]!r}, but no single XML file has that name. "
                        "Restore the file, or remove the line."
                    )
                    problems.append(Problem("missing image", listing, message, number))
                splits[split].update(matches or [])
        except BadFile as error:
            problems.append(Problem.of(error))
    if not any(splits.values()):
        return {}
    if not splits["train"]:
        splits["train"] = (splits["trainval"] or set(files) - splits["test"]) - splits["val"]
    return {split: sorted(splits[split]) for split in SPLITS}


def _lists(home: str, tree: Tree) -> list[tuple[str, str]]:
    """Those named after a split; or else each class's, which VoTT writes; or else loose ones."""
    sets = tree.find(home, "imagesets")
    in_sets = [
        each
        for each in (tree.files(sets, (".txt",)) if sets else [])
        if parent(each) == sets or name_of(parent(each)).lower() == "main"
    ]
    loose = [f"{home}/{name}" for name in tree.names(home) if name.lower().endswith(".txt")]

    def word(file: str) -> str:
        return stem(file).lower().removesuffix("_list")

    for candidates in (
        [(word(each), each) for each in in_sets],
        [(word(each).rpartition("_")[2], each) for each in in_sets],
        [(word(each), each) for each in loose],
    ):
        if lists := [(_LIST_WORDS[name], each) for name, each in candidates if name in _LIST_WORDS]:
            return lists
    return []
