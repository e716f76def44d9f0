"""Names and figures, made fit to show."""

from collections.abc import Sequence

MISSING = "–"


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
