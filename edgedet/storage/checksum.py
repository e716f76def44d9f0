"""A file's checksum, kept inside it. Damaged weights would otherwise load, and be wrong."""

from pathlib import Path
from zlib import crc32

from edgedet.errors import InputError

KEY = "edgedet-crc32"
BLANK = "0" * 8


def stamp(content: bytes, at: int) -> bytes:
    """With the checksum of all that follows in place of the `BLANK` at an offset."""
    rest = memoryview(content)[at + len(BLANK) :]
    return content[:at] + _of(rest) + rest


def verify(content: bytes, at: int, path: Path, remedy: str) -> None:
    if not content.startswith(_of(memoryview(content)[at + len(BLANK) :]), at):
        raise InputError(f"{path} is cut off or damaged (its checksum is wrong). {remedy}")


def _of(content: memoryview) -> bytes:
    return f"{crc32(content):08x}".encode()
