"""The designs of a study: one for each combination of what it varies."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from edgedet.catalog import NECKS
from edgedet.designs.compose import PART_OPTIONS, WHY_NOT_TAKEN, Design, Layer, Request
from edgedet.errors import InputError
from edgedet.recipe import Recipe
from edgedet.storage import slug

MOST_DESIGNS = 256


@dataclass(frozen=True)
class Grid:
    varied: list[str]
    designs: dict[str, Design]  # by a label that is safe in a file's name
    notes: list[str]  # on combinations that were left out

    @classmethod
    def of(
        cls, lists: Mapping[str, Any], options: Layer, size: tuple[int, int] | None = None
    ) -> "Grid":
        """`lists` holds the values of each field to vary, or None. With none, the neck varies.

        `size` is the input where nothing else names one.
        """
        request = Request.of(options) if size is None else Request.of(options).sized(size)
        if request.init is not None:
            raise InputError(
                "compare starts every design afresh, so it takes no --init, nor a recipe with one. "
                "Fine-tune with `edgedet train --init`, and give the results to --models."
            )
        named = _axes(lists, request)
        neck = {**request.file, **request.options}.get("neck")
        axes = named or {"neck": [neck] if neck else list(NECKS.parts)}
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

    def labels(self, seeds: int) -> list[str]:
        return [name for label in self.designs for name in (label, *self.seeded(label, seeds))]

    def seeded(self, label: str, seeds: int) -> dict[str, Recipe]:
        """A design at so many seeds from its own, by labels that tell them apart."""
        recipe = self.designs[label].recipe
        if seeds == 1:
            return {label: recipe}
        numbers = range(recipe.seed, recipe.seed + seeds)
        return {f"{label}-seed{seed}": recipe.but(seed=seed) for seed in numbers}

    def differences(self, label: str) -> list[str]:
        """How a design departs from "all else equal"."""
        design, everyone = self.designs[label], [each.recipe for each in self.designs.values()]
        recipe = design.recipe
        usual = recipe.but(**dict.fromkeys(PART_OPTIONS))
        own = [
            f"{field} {recipe.spelt(field)}"
            for field, value in recipe
            if "preset" in self.varied and field not in self.varied
            if value != usual.setting(field) and any(getattr(x, field) != value for x in everyone)
        ]
        lacks = [
            f"Has no {field} to set, unlike other rows."
            for field in design.dropped
            if field not in WHY_NOT_TAKEN
            if any(each.setting(field) is not None for each in everyone)
        ]
        return [f"Has {', '.join(own)}."] * bool(own) + design.forced + lacks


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
