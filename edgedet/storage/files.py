"""Single files: their names, their hashes, and writing one in a single step."""

import hashlib
import os
import re
from pathlib import Path

from edgedet.records import to_json

PathLike = str | os.PathLike[str]


def write_whole(path: Path, content: bytes) -> None:
    """For work in progress, which a later run will trust if it is there at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Else a rename could reach the disk before the content, and a power cut leave neither."""
    with path.open("rb+") as file:
        os.fsync(file)


def files_in(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def digest(*values: object) -> str:
    """A short key for whatever JSON can hold."""
    return hashlib.sha256(to_json(values).encode()).hexdigest()[:12]


def slug(text: str) -> str:
    """Text from a user's data, made safe as part of a file name."""
    safe = re.sub(r"[^\w-]+", "_", text).strip("_-")
    # File systems limit a name's bytes, and ours gain suffixes.
    return safe.encode()[:60].decode(errors="ignore") or "result"
