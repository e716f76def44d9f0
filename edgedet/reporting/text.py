"""Users' text, and figures, made fit to show."""

import re
from collections.abc import Sequence

MISSING = "–"
# Control codes, the marks that reorder text, and the halves that stand for a file name's raw bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: escaped(found[0]), text)


def escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()


def shortened(text: str, most: int) -> str:
    """Names tend to differ at one end or the other, so the middle goes."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def with_margin(value: float, margin: float | None) -> str:
    return f"{value:.3f}" if margin is None else f"{value:.3f} ± {margin:.3f}"


def milliseconds(value: float) -> str:
    """A miss by a hair is never rounded to nothing."""
    return f"{value:.2f} ms" if value >= 0.01 else f"{value:.1g} ms"
