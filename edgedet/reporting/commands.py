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
        "--data": _as_path(images.dataset) if has_data else None,
        "--split": images.split if has_data and images.split in SPLITS else None,
        "--score-threshold": _unless(protocol.score_threshold, SCORING_THRESHOLD),
        "--threads": protocol.threads,
        "--fps": row.pacing and f"{row.pacing.fps:g}",
        "--seconds": row.drift and f"{row.drift.seconds:g}",
    }
    return _command("profile", [row.engine.name], options)


def report_command(sources: Sequence[Path], budget: Budget) -> str:
    options = {
        "--budget-ms": _unless(budget.ms, None),
        "--percentile": _unless(budget.percentile, PERCENTILE),
    }
    return _command("report", [each.resolve().name for each in sources], options)


def _command(verb: str, paths: Sequence[str], options: Mapping[str, object]) -> str:
    given = (str(word) for pair in options.items() if pair[1] is not None for word in pair)
    return shlex.join(["edgedet", verb, *map(_as_path, paths), *given])


def _as_path(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def _unless(value: float | None, default: float | None) -> str | None:
    return None if value == default else f"{value:.12g}"
