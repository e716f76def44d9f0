"""The files that describe a YOLO dataset: data.yaml, Darknet's .data, and lists of classes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgedet.datasets.layout import SPLIT_WORDS
from edgedet.datasets.problems import Problem
from edgedet.datasets.tree import Tree, name_of, parent, parts_of, stem
from edgedet.datasets.yolo_file import MOST_CLASSES
from edgedet.documents import (
    MOST_YAML_BYTES,
    BadFile,
    class_name,
    parse_json,
    parse_yaml,
    read_lines,
    read_text,
)
from edgedet.errors import InputError

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_NAME_FILES = ("notes.json", "classes.txt", "_classes.txt", "class_names.txt", "names.txt")
_NAME_SUFFIXES = (".names", ".labels")
_NAMES_KEY = re.compile(r"""(^|[{,])\s*["']?names["']?\s*[:=]""", re.MULTILINE)
_NOTHING = (None, "", "null", "~", "None")

Names = dict[int, str]


@dataclass(frozen=True)
class Config:
    file: str
    home: str  # the folder where its paths start
    names: Names = field(default_factory=dict)
    base: str = ""  # its `path`, as written
    splits: dict[str, list[str]] = field(default_factory=dict)
    keypoint_values: int = 0
    lines: dict[str, int | None] = field(default_factory=dict)  # of each split
    names_file: str = ""  # where `names` are from, if not from `file`
    is_chosen: bool = False  # whether the user gave `names_file` itself


def find_config(folder: str, tree: Tree) -> str | None:
    """The shallowest, at most two folders down."""
    found = (
        _only(filter(_is_config, tree.files(folder, CONFIG_SUFFIXES, depth))) for depth in range(3)
    )
    return next(filter(None, found), None)


def homes(folder: str) -> list[str]:
    """A folder and, if it is named as a part of a dataset, those up to the dataset's own."""
    name = name_of(folder).lower()
    is_part = name.rstrip("0123456789") in (*SPLIT_WORDS, "images", "labels")
    return [folder, *(homes(parent(folder)) if is_part else [])]


def config_above(folder: str, tree: Tree) -> str | None:
    return _only(file for home in homes(folder) for file in configs_in(home, tree))


def configs_in(folder: str, tree: Tree) -> list[str]:
    files = (f"{folder}/{x}" for x in tree.names(folder) if x.lower().endswith(CONFIG_SUFFIXES))
    return list(filter(_is_config, files))


def _only(files: Iterable[str]) -> str | None:
    """Of several configs, the one with the usual name."""
    found = list(files)
    found = [file for file in found if not file.lower().endswith(".data")] or found
    found = [file for file in found if stem(file).lower() in ("data", "dataset")] or found
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} describe a dataset. Give the one to use.")
    return found[0] if found else None


def _is_config(file: str) -> bool:
    if name_of(file).lower() in ("data.yaml", "dataset.yaml", "obj.data"):
        return True
    with suppress(OSError), Path(file).open("rb") as stream:
        return bool(_NAMES_KEY.search(stream.read(2**16).decode("utf-8-sig", "ignore")))
    return False


def read_config(file: str, tree: Tree, problems: list[Problem]) -> Config:
    text = read_text(file, MOST_YAML_BYTES)
    if file.lower().endswith(".data"):
        pairs = (line.partition("=") for line in text.splitlines() if "=" in line)
        given: Any = {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}
        given.pop("eval", None)  # to Darknet it is a way of scoring, not a split
    else:
        given = parse_yaml(text, file)
    if not isinstance(given, dict):
        raise BadFile(file, "It does not describe a dataset. Give it `names`, `train` and `val`.")
    fields = {key: value for key, value in given.items() if value not in _NOTHING}

    def line_of(key: str) -> int | None:
        found = re.search(rf"^[ \t]*{re.escape(key)}[ \t]*[:=]", text, re.MULTILINE)
        return text.count("\n", 0, found.start()) + 1 if found else None

    def refuse(key: str, expected: str) -> BadFile:
        return BadFile(file, f"Its `{key}` is not {expected}. Correct it.", line_of(key))

    names, names_file = fields.get("names", []), ""
    if isinstance(names, str):
        # Darknet names a file, by a path from wherever it was run.
        parts = parts_of(names)
        places = (tree.follow(parent(file), parts[start:]) for start in range(len(parts)))
        if not (found := next(filter(None, places), None)):
            raise refuse("names", "a list of classes, nor a file that exists")
        names, names_file = read_names(found), found
    elif (names := _as_names(names)) is None:
        raise refuse("names", "a list of classes, nor a mapping from ids to classes")
    for key in ("nc", "classes"):
        count = str(fields.get(key, ""))
        if names and count.isdecimal() and count not in (str(len(names)), str(max(names) + 1)):
            message = f"Its `{key}` is {count}, but it names {len(names)} classes. Correct one."
            problems.append(Problem("ambiguous", file, message, line_of(key)))

    splits, lines = dict[str, list[str]](), dict[str, int | None]()
    # Ultralytics' own keys outrank CVAT's `Validation`, and that outranks such as `minival`.
    rank = {word: at for at, word in enumerate(SPLIT_WORDS)}
    for key in sorted(fields, key=lambda key: (-rank.get(key.lower(), 0), key.islower())):
        if split := SPLIT_WORDS.get(key.lower()):
            entries = fields[key] if isinstance(fields[key], list) else [fields[key]]
            if not all(isinstance(each, str) for each in entries):
                raise refuse(key, "a path or a list of paths")
            splits[split], lines[split] = entries, line_of(key)

    shape = fields.get("kpt_shape", ["0", "0"])
    if not (isinstance(shape, list) and len(shape) == 2 and None not in map(_whole, shape)):
        raise refuse("kpt_shape", "two whole numbers")
    keypoint_values = int(float(shape[0]) * float(shape[1]))
    base = str(fields.get("path", ""))
    return Config(file, parent(file), names, base, splits, keypoint_values, lines, names_file)


def is_names_file(file: str) -> bool:
    name = name_of(file).lower()
    return name in _NAME_FILES or name.endswith(_NAME_SUFFIXES)


def names_files_in(folder: str, tree: Tree) -> list[str]:
    known = filter(None, (tree.find(folder, name) for name in _NAME_FILES))
    others = (f"{folder}/{x}" for x in tree.names(folder) if x.lower().endswith(_NAME_SUFFIXES))
    files = list(filter(_holds_names, [*known, *others]))
    if len(files) > 1 and files[0].lower().endswith(".json"):
        # Label Studio's classes.txt repeats its notes.json, but without the ids.
        listed = list(read_names(files[0]).values())
        files[1:] = [file for file in files[1:] if list(read_names(file).values()) != listed]
    return files


def _holds_names(file: str) -> bool:
    with suppress(BadFile):
        return not file.endswith(".json") or '"categories"' in read_text(file, MOST_YAML_BYTES)
    return False


def read_names(file: str) -> Names:
    """In the file's order. In plain text, a blank line leaves a gap in the ids."""
    if not file.lower().endswith(".json"):
        return {line - 1: class_name(name) for line, name in read_lines(file, MOST_YAML_BYTES)}
    notes = parse_json(read_text(file, MOST_YAML_BYTES), file)
    with suppress(KeyError, TypeError):
        if names := _as_names({each["id"]: str(each["name"]) for each in notes["categories"]}):
            return names
    raise BadFile(file, "Its categories are not ids and names. Correct or remove it.")


def _as_names(given: Any) -> Names | None:
    pairs = list(given.items() if isinstance(given, dict) else enumerate(given))
    names = {
        id_: class_name(name)
        for key, name in pairs
        if (id_ := _whole(key)) is not None and isinstance(name, str) and name.strip()
    }
    return names if len(names) == len(pairs) else None


def _whole(value: Any) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        if float(value).is_integer() and 0 <= float(value) < MOST_CLASSES:
            return int(float(value))
    return None
