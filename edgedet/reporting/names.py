"""What to call each row: by what sets it apart from the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from edgedet.escaping import printable
from edgedet.measure.record import Profile
from edgedet.recipe import Recipe, size_label
from edgedet.reporting.text import MISSING

Columns = dict[str, list[str]]

_PARTS = (
    *("preset", "neck", "backbone", "head", "pooler"),
    *("assigner", "loss", "box_loss", "supervision", "width", "levels"),
)
# Size is a trait, and rows of several seeds are one row.
_DETAILS = [field for field in Recipe.model_fields if field not in ("size", "seed")]
# What any row has, imported or not. None is for where it does not apply.
_TRAITS: dict[str, Callable[[Profile], object]] = {
    "size": lambda row: size_label(row.manifest.model.preprocessing.size),
    "batch_size": lambda row: row.manifest.model.batch,
    "training": lambda row: row.accuracy and ("screening" if row.screening else "full"),
    "runtime": lambda row: row.runtime,
    "threads": lambda row: row.protocol.threads,
}

# A bare number needs its heading.
_UNITS = {"Batch size": "batch-{}", "Threads": "{}-thread"}


@dataclass(frozen=True)
class Names:
    """Cells by heading. The precision follows those of the design."""

    columns: Columns

    def name(self, index: int) -> str:
        return self._joined(index, len(self.columns))

    def design(self, index: int) -> str:
        return self._joined(index, list(self.columns).index("Precision"))

    def _joined(self, index: int, count: int) -> str:
        cells = {heading: each[index] for heading, each in list(self.columns.items())[:count]}
        words = (_UNITS.get(key, "{}").format(x) for key, x in cells.items() if x != MISSING)
        return " ".join(words)


def name_rows(rows: Sequence[Profile]) -> Names:
    """A row is a given model or a design, then its traits, then whatever else tells it apart."""
    models = [model_name(row) for row in rows]
    fields = {field: field_cells(rows, field) for field in _DETAILS}
    traits = {name: [_cell(trait(row)) for row in rows] for name, trait in _TRAITS.items()}
    designs = [None if model else row for model, row in zip(models, rows, strict=True)]
    parts = {field: field_cells(designs, field) for field in _PARTS}

    subjects = {field: parts[field] for field in _subjects(list(filter(None, designs)))}
    columns = {"model": list(map(_cell, models)), **subjects}
    columns = {name: cells for name, cells in columns.items() if _values(cells)}
    columns |= {name: cells for name, cells in traits.items() if len(_values(cells)) > 1}
    _add_if_they_split(columns, fields)
    columns["precision"] = [_cell(row.precision) for row in rows]
    _add_if_they_split(columns, {"engine": [_cell(row.engine.name) for row in rows]})
    _add_if_they_split(columns, {"run": [f"#{number}" for number in range(1, len(rows) + 1)]})
    return Names({name.replace("_", " ").capitalize(): cells for name, cells in columns.items()})


def model_name(row: Profile) -> str | None:
    """What a study called it. Failing that, an imported graph goes by its file's name."""
    model = row.manifest.model
    if row.label or model.recipe is not None:
        return row.label
    return PurePath(row.manifest.source or str(model.origin)).stem


def field_cells(rows: Sequence[Profile | None], field: str) -> list[str]:
    """One of the recipe's fields, as a user would type it."""
    recipes = (row.manifest.model.recipe if row else None for row in rows)
    texts = [
        _cell(None if each is None or getattr(each, field) is None else each.spelt(field))
        for each in recipes
    ]
    if field == "backbone":  # without the tag of its weights, unless that tells rows apart
        short = [text.partition(".")[0] for text in texts]
        return short if len(set(short)) == len(set(texts)) else texts
    return texts


def _subjects(designs: Sequence[Profile]) -> list[str]:
    """The parts that differ. In one study only its axes, as notes give what those forced."""
    is_one_study = len({row.protocol.started for row in designs}) == 1
    varied = designs[0].varied if is_one_study else []
    axes = [field for field in _PARTS if field in varied]
    differing = [
        field for field in (axes if varied else _PARTS) if len(set(field_cells(designs, field))) > 1
    ]
    return differing or axes[:1] or ["neck"]


def _add_if_they_split(columns: Columns, candidates: Columns) -> None:
    def distinct(*cells: list[str]) -> int:
        return len(set(zip(*cells, strict=True)))

    for name, cells in candidates.items():
        if distinct(*columns.values(), cells) > distinct(*columns.values()):
            columns[name] = cells


def _values(cells: Sequence[str]) -> set[str]:
    return set(cells) - {MISSING}


def _cell(value: object) -> str:
    return MISSING if value is None else printable(str(value))
