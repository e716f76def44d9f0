"""The report as CSV: a line for each profile, in columns that never change."""

import csv
from collections.abc import Iterator
from functools import reduce
from io import StringIO
from pathlib import Path

from edgedet.escaping import printable
from edgedet.reporting.findings import Findings

# Where each column's value lies, in a profile or in the standing of its design.
_COLUMNS = {
    **{name: f"standing.{name}" for name in ("name", "status", "on_front")},
    "engine": "row.engine.name",
    **{name: f"row.{name}" for name in ("neck", "runtime", "precision", "screening")},
    **{name: f"row.manifest.model.recipe.{name}" for name in ("backbone", "head", "seed")},
    "input_width": "row.manifest.model.preprocessing.size.0",
    "input_height": "row.manifest.model.preprocessing.size.1",
    **{name: f"row.accuracy.{name}" for name in ("map", "map50", "map75")},
    **{f"map_{name}": f"row.accuracy.{name}" for name in ("small", "medium", "large")},
    "mean_map": "standing.map",
    **{name: f"standing.{name}" for name in ("map_margin", "seed_spread", "gap", "gap_margin")},
    **{
        f"{stage}_{percentile}_ms": f"row.latency_ms.{stage}.{percentile}"
        for stage in ("total", "engine")
        for percentile in ("p50", "p90", "p99")
    },
    **{f"{name}_ms": f"row.latency_ms.{name}.p50" for name in ("preprocess", "postprocess")},
    **{f"{name}_ms": f"row.stages.{name}.ms" for name in ("backbone", "neck", "head", "decode")},
    "over_budget_ms": "standing.over_budget_ms",
    "parameters": "row.manifest.model.parameters",
    "multiply_adds": "row.manifest.multiply_adds",
    "device": "row.device",
    "threads": "row.protocol.threads",
    "dataset": "row.protocol.images.dataset",
    "score_threshold": "row.protocol.score_threshold",
    "reason": "standing.reason",
}
_HEADER = ",".join(_COLUMNS) + "\r\n"
# What starts a formula, in ASCII and in full width.
_OPENERS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def spreadsheet(findings: Findings) -> bytes:
    text = StringIO()
    # Text is quoted, so that a spreadsheet which splits at semicolons finds no new cell in it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(_lines(findings))
    return (_HEADER + text.getvalue()).encode()


def is_spreadsheet(path: Path) -> bool:
    return path.read_bytes().startswith(_HEADER.encode())


def _lines(findings: Findings) -> Iterator[list[object]]:
    for standing in findings.decision.standings:
        for place in standing.rows:
            is_other_seed = standing.status == "recommended" and place != standing.row
            own = standing.model_copy(update={"status": "other-seed"} if is_other_seed else {})
            source: object = {"row": findings.rows[place], "standing": own}
            yield [_cell(reduce(_part, path.split("."), source)) for path in _COLUMNS.values()]


def _part(value: object, key: str) -> object:
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, tuple):
        return value[int(key)]
    return None if value is None else getattr(value, key)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(_OPENERS) + printable(value)
    return round(value, 6) if isinstance(value, float) else value
