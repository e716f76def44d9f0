"""What can be wrong with a dataset's images, short of their labels."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from edgedet.datasets.parallel import in_processes, in_threads
from edgedet.datasets.problems import Problem
from edgedet.datasets.table import Table
from edgedet.documents import BadFile
from edgedet.images import read_header, read_image
from edgedet.progress import Progress

_TAIL_BYTES = 2**13
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG, and of a whole PNG


class _Finding(NamedTuple):
    size: tuple[int, int]
    length: int
    tail: bytes  # a hash of the file's end
    problem: Problem | None = None


def image_problems(tables: Mapping[str, Table], decode: bool, progress: Progress) -> list[Problem]:
    """Also fills in the sizes that the labels do not state.

    Without `decode`, only an image whose file does not end as a whole one does is decoded.
    """
    jobs = [
        (image, (width, height), decode)
        for table in tables.values()
        for image, (width, height) in zip(table.images, table.sizes.tolist(), strict=True)
    ]
    findings = (in_threads if decode else in_processes)(_examine, jobs)
    places = ((split, index) for split, table in tables.items() for index in range(len(table)))
    problems, alike, sizes = [], defaultdict(list), defaultdict(list)
    for done, (finding, (split, index)) in enumerate(zip(findings, places, strict=True)):
        if done % 50 == 0:
            progress("Checking images", done / len(jobs))
        sizes[split].append(finding.size)
        if finding.problem:
            problems.append(finding.problem)
        else:
            alike[finding.length, finding.tail].append((split, tables[split].images[index]))
    for split, table in tables.items():
        table.sizes[:] = sizes[split]
    for (length, _), members in alike.items():
        if members[0][0] != members[-1][0]:
            problems += _shared(members, are_equal=length <= _TAIL_BYTES)
    return list(dict.fromkeys(problems))


def _examine(job: tuple[str, tuple[int, int], bool]) -> _Finding:
    image, size, decode = job
    try:
        header = read_header(image)
        size = header.upright if header.is_upright_at(size, image) else header.stored
        with open(image, "rb", buffering=0) as stream:  # noqa: PTH123
            length = os.fstat(stream.fileno()).st_size
            stream.seek(max(length - _TAIL_BYTES, 0))
            tail = stream.read(_TAIL_BYTES)
        if decode or not tail.endswith(_ENDINGS):
            read_image(image, size)
    except BadFile as error:
        return _Finding(size, 0, b"", Problem.of(error, "unusable image"))
    return _Finding(size, length, hashlib.sha256(tail).digest())


def _shared(members: list[tuple[str, str]], are_equal: bool) -> Iterator[Problem]:
    """Among files of one length and ending, the copies of one in an earlier split."""
    firsts: dict[bytes, tuple[str, str]] = {}
    for split, image in members:
        key = b"" if are_equal else hashlib.sha256(Path(image).read_bytes()).digest()
        other_split, other = firsts.setdefault(key, (split, image))
        if other_split != split:
            copy = "" if other == image else f", as {other}"
            message = f"It is in both {other_split} and {split}{copy}. Keep it in one split."
            yield Problem("shared image", image, message)
