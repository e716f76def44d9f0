"""The commands that repeat a report. They name files without saying where those lie."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgedet.catalog import SPLITS
from edgedet.defaults import PERCENTILE, SCORING_THRESHOLD
from edgedet.measure.record import Profile
from edgedet.reporting.budget import Budget


def profile_command(row: Profile) -> str:
    protocol, images = row.protocol, row.protocol.images
    has_data = not protocol.images_are_stand_ins
    options = {
        "data": _as_path(images.dataset) if has_data else None,
        "split": images.split if has_data and images.split in SPLITS else None,
        "score_threshold": _unless(protocol.score_threshold, SCORING_THRESHOLD),
        "threads": protocol.threads,
        "fps": row.pacing and f"{row.pacing.fps:g}",
        "seconds": row.drift and f"{row.drift.seconds:g}",
    }
    return command_line("profile", [row.engine.name], options)


def report_command(sources: Sequence[Path], budget: Budget) -> str:
    options = {
        "budget_ms": _unless(budget.ms, None),
        "percentile": _unless(budget.percentile, PERCENTILE),
    }
    return command_line("report", [each.resolve().name for each in sources], options)


def command_line(verb: str, paths: Sequence[str], options: Mapping[str, object]) -> str:
    """`options` go by their keywords in Python, and hold None for a default."""
    words = ["edgedet", verb, *map(_as_path, paths)]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            words += [f"--{flag}", str(value)]
    return shlex.join(words)


def _as_path(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def _unless(value: float | None, default: float | None) -> str | None:
    return None if value == default else f"{value:.12g}"
