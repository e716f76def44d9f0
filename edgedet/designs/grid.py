"""The designs of a study: one for each combination of what it varies."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from edgedet.catalog import NECKS
from edgedet.designs.compose import Design, Layer, Request
from edgedet.errors import InputError
from edgedet.recipe import Recipe
from edgedet.storage import slug

# What a preset is described by, where it differs from the others.
OUTLINE = ("backbone", "neck", "levels", "width", "head", "assigner", "loss", "box_loss")
MOST_DESIGNS = 256


@dataclass(frozen=True)
class Grid:
    varied: list[str]
    designs: dict[str, Design]  # by a label that is safe in a file's name
    notes: list[str]  # on combinations that were left out

    @classmethod
    def of(cls, lists: Mapping[str, Any], options: Layer) -> "Grid":
        """`lists` holds the values of each field to vary, or None. With none, the neck varies."""
        request = Request.of(options)
        named = _axes(lists, request)
        axes = named or {"neck": [options["neck"]] if options.get("neck") else list(NECKS.parts)}
        combinations = [dict(zip(axes, each, strict=True)) for each in product(*axes.values())]
        if len(combinations) > MOST_DESIGNS:
            raise InputError(
                f"These lists make {len(combinations)} designs, and a study takes {MOST_DESIGNS}. "
                "Vary fewer things at once."
            )

        designs, kept, refusals = {}, [], []
        for varied in combinations:
            try:
                design = request.row(varied)
            except InputError as error:
                refusals.append((varied, error))
            else:
                designs[_label(design.recipe, list(axes))] = design
                kept.append(varied)
        for varied, error_ in refusals:
            unused = [name for name in named if all(varied[name] != each[name] for each in kept)]
            if unused or not kept:
                raise error_
        request.require_used([design.recipe for design in designs.values()])
        notes = [
            f"{' '.join(map(Recipe.of(**varied).spelt, varied))} was left out. {error_}"
            for varied, error_ in refusals
        ]
        return cls(list(axes), designs, notes)

    def differences(self, label: str) -> list[str]:
        """How a design departs from "all else equal"."""
        design = self.designs[label]
        own = [
            f"{field.replace('_', ' ')} {design.recipe.spelt(field)}"
            for field in OUTLINE
            if "preset" in self.varied and field not in self.varied
            if len({getattr(each.recipe, field) for each in self.designs.values()}) > 1
        ]
        return [f"Has {', '.join(own)}."] * bool(own) + design.forced


def listed(kind: str, given: Any) -> list[Any]:
    """A list, or comma-separated text, without blanks or repeats."""
    if isinstance(given, str | int):
        given = filter(None, map(str.strip, str(given).split(",")))
    items = list(dict.fromkeys(given))
    if not items:
        raise InputError(f"No {kind} was given. Name at least one.")
    return items


def _axes(lists: Mapping[str, Any], request: Request) -> dict[str, list[Any]]:
    axes = {}
    for field, given in lists.items():
        if given is not None:
            if field in request.options:
                raise InputError(f"The {field} was given both alone and as a list. Give only one.")
            checked = (Recipe.of(**{field: each}) for each in listed(field, given))
            axes[field] = list(dict.fromkeys(getattr(each, field) for each in checked))
    return axes


def _label(recipe: Recipe, varied: list[str]) -> str:
    names = [slug(recipe.spelt(field)) for field in varied if field != "size"]
    return "-".join([*names, recipe.spelt("size")]) if names else recipe.label
