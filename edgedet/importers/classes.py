"""Class names, from a file in any of the forms that people keep them in."""

import re
from collections.abc import Sequence
from pathlib import Path

from edgedet.documents import (
    MOST_JSON_BYTES,
    MOST_YAML_BYTES,
    class_name,
    parse_json,
    parse_yaml,
    read_text,
)
from edgedet.errors import InputError

# Where Hugging Face, Ultralytics, COCO and others keep them.
_KEYS = ("id2label", "names", "categories", "classes", "labels", "class_names")
_QUOTED = r""" '(?:[^']|'')*' | "[^"]*" """
_YAML_KEY = re.compile(rf"^(?:{'|'.join(_KEYS)}) *:", re.MULTILINE)
_NUMBERED = re.compile(r"""['"]?(\d+)['"]?(?:\s*[:,;\t]\s*|[.)]? +)(.*)""")
_ADVICE = "Give one name on each line, in the model's order."


def read_classes(path: Path) -> list[str]:
    """Lines of text, JSON, or the `names` of a YAML file."""
    file, suffix = str(path), path.suffix.lower()
    most = MOST_JSON_BYTES if suffix == ".json" else MOST_YAML_BYTES
    text = "\n".join(read_text(file, most).splitlines())
    if suffix == ".json" or text.lstrip().startswith("{"):
        names = _from_document(parse_json(text, file))
    elif suffix in (".yaml", ".yml") or _YAML_KEY.search(text):
        names = _from_document(parse_yaml(text, file))
    else:
        names = _from_text(text)
    if not names:
        raise InputError(f"{path} holds no class names. {_ADVICE}")
    return names


def names_in(value: object) -> list[str] | None:
    """From a list, or a mapping between names and indices. None for anything else."""
    if isinstance(value, dict):
        if all(isinstance(each, int) for each in value.values()):
            value = {index: name for name, index in value.items()}
        indices = [int(key) if str(key).isdecimal() else -1 for key in value]
        return _in_order(indices, names_in(list(value.values())))
    if not isinstance(value, list) or not value:
        return None
    if all(isinstance(each, dict) and {"id", "name"} <= each.keys() for each in value):
        return names_in({each["id"]: each["name"] for each in value})
    if all(isinstance(each, str | int) and str(each).strip() for each in value):
        return [class_name(" ".join(str(each).split())) for each in value]
    return None


def _in_order(indices: Sequence[int], names: list[str] | None) -> list[str] | None:
    """Only the order counts, since ids may start at 1 or have gaps, as COCO's do."""
    if names is None or min(indices) < 0 or len(set(indices)) < len(indices):
        return None
    return [name for _, name in sorted(zip(indices, names, strict=True))]


def _from_document(value: object) -> list[str] | None:
    if isinstance(value, dict):
        value = next(
            (value[key] for key in _KEYS if isinstance(value.get(key), list | dict)), value
        )
    return names_in(value)


def _from_text(text: str) -> list[str] | None:
    text = re.sub(rf"({_QUOTED}) | (?<!\S)\#.*", r"\1", text, flags=re.VERBOSE).strip()
    is_bracketed = text[:1] + text[-1:] in ("[]", "{}")
    if is_bracketed or "\n" not in text:
        inside = text[1:-1] if is_bracketed else text.removeprefix("- ")
        items = re.findall(rf"(?: (?<![^\s:,])(?:{_QUOTED}) | [^,] )+", inside, re.VERBOSE)
    else:
        items = [line.strip().removeprefix("- ") for line in text.splitlines()]
    items = [item.strip() for item in items if item.strip()]
    numbered = [found for item in items if (found := _NUMBERED.fullmatch(item))]
    indices = [int(found[1]) for found in numbered]
    # "20 km/h" is a name, so numbers are indices only if all have one, and they start low.
    if len(numbered) < len(items) or min(indices, default=2) > 1:
        return names_in([_unquoted(item) for item in items])
    return _in_order(indices, names_in([_unquoted(found[2]) for found in numbered]))


def _unquoted(item: str) -> str:
    is_quoted = re.fullmatch(_QUOTED, item, re.VERBOSE)
    return item[1:-1].replace("''", "'") if is_quoted else item
