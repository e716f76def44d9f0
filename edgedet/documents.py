"""Users' text, JSON, XML and YAML files, read within limits."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Hashable
from typing import Any
from xml.etree import ElementTree

import yaml

from edgedet.errors import InputError, gist
from edgedet.escaping import printable

MIB = 2**20
MOST_JSON_BYTES = 2048 * MIB
MOST_LIST_BYTES = 256 * MIB
MOST_LABEL_BYTES = 16 * MIB  # for one image
MOST_YAML_BYTES = 4 * MIB  # also once its aliases are expanded
MOST_DEPTH = 200


class BadFile(InputError):
    def __init__(self, file: str, message: str, line: int | None = None) -> None:
        super().__init__(file, message, line)
        self.file, self.message, self.line = file, message, line

    def __str__(self) -> str:
        if self.line:
            return printable(f"{self.file}, line {self.line}: {self.message}")
        subject, _, rest = self.message.partition(" ")
        return printable(self.file + (f" {rest}" if subject == "It" else f": {self.message}"))


def class_name(text: str) -> str:
    """Without padding, and with accents spelled one way, so that equal names compare equal."""
    return unicodedata.normalize("NFC", text.strip())


def read_bytes(file: str, most: int) -> bytes:
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123, as a Path takes longer to make
            size = os.fstat(stream.fileno()).st_size
            if size > most:
                raise BadFile(
                    file,
                    f"It is over the limit of {most // MIB:,} MiB for such a file. "
                    "Check that it is the right one, or split it.",
                )
            return stream.read(size)
    except OSError as error:
        raise BadFile(file, f"It cannot be read ({error.strerror}). Restore it.") from error


def read_text(file: str, most: int) -> str:
    content = read_bytes(file, most)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFile(file, "It is not UTF-8 text. Save it as UTF-8.", line) from error


def read_lines(file: str, most: int = MOST_LIST_BYTES) -> list[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    lines = enumerate(read_text(file, most).splitlines(), 1)
    return [(number, text) for number, line in lines if (text := line.strip())]


def parse_json(text: str, file: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=hook)
    except RecursionError as error:
        raise _too_deep(file) from error
    except ValueError as error:
        message = f"It is cut off or not JSON ({gist(error)}). Export it again."
        raise BadFile(file, message, getattr(error, "lineno", None)) from error


def parse_xml(content: bytes, file: str) -> ElementTree.Element:
    """With tags in lower case and without their namespaces."""
    narrow = content.replace(b"\0", b"")  # so that UTF-16 hides nothing
    if b"<!ENTITY" in narrow or b"<!ATTLIST" in narrow:
        raise BadFile(
            file,
            "It declares entities or attributes, which can expand without bound. "
            "Remove its DOCTYPE.",
        )
    try:
        root = ElementTree.fromstring(content.removeprefix(b"\xef\xbb\xbf").lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        line = error.position[0] if isinstance(error, ElementTree.ParseError) else None
        message = f"It is cut off or not XML ({error}). Save it again as UTF-8, or remove it."
        raise BadFile(file, message, line) from error
    tags = {each.tag for each in root.iter()}
    if narrow.count(b"</") >= MOST_DEPTH and root.find("/".join("*" * MOST_DEPTH)) is not None:
        raise _too_deep(file)
    if not (joined := "".join(tags)).islower() or "}" in joined:
        for each in root.iter():
            each.tag = each.tag.rpartition("}")[2].lower()
    return root


def parse_yaml(text: str, file: str) -> Any:
    """Every scalar stays a string, since `no`, `on` and `010` can be names of classes."""
    if "\n " not in text:  # YAML forbids tabs, but alone they leave no doubt about the nesting
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    try:
        _require_bounded(text, file)
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", gist(error))
        message = f"It is not YAML ({cause}). Correct that."
        raise BadFile(file, message, _line(mark)) from error


class _TextLoader(yaml.CBaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            if self.construct_object(value) != mapping[key.value]:
                problem = f"{key.value!r} is given two values"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return mapping


def _require_bounded(text: str, file: str) -> None:
    """Measure the document as its aliases would expand it, without building it."""
    size, size_of, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.ScalarEvent):
            size_of[event.anchor] = len(event.value) + 1
        if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            size += size_of.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            size_of[anchor] = size - start
        if len(opened) > MOST_DEPTH:
            raise _too_deep(file)
        if size > MOST_YAML_BYTES:
            message = f"It expands to over {MOST_YAML_BYTES // MIB} MiB. Remove its aliases."
            raise BadFile(file, message, _line(event.start_mark))


def _line(mark: Any) -> int | None:
    return mark.line + 1 if mark else None


def _too_deep(file: str) -> BadFile:
    return BadFile(file, f"It nests over {MOST_DEPTH} levels deep. Check that it is the right one.")
