"""One recipe from its layers: the defaults, a preset, a file, options, and a study's row."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgedet.catalog import PARTS
from edgedet.designs.files import Init, read_options
from edgedet.designs.rules import flag, mend
from edgedet.errors import InputError
from edgedet.presets import PRESETS
from edgedet.recipe import LENGTHS, Recipe

Layer = Mapping[str, Any]

MAIN_PARTS = {"neck", "head", "assigner", "loss"}
# Each option that only some parts take, and the first kind of those.
PART_OPTIONS = {
    name: kind
    for kind, shelf in reversed(PARTS.items())
    for part in shelf.parts.values()
    for name in part.defaults
}
# Options that are a method in themselves, so that their absence needs a reason.
WHY_NOT_TAKEN = {"pooler": "a dense head predicts straight from the maps, and has no RoIs to pool"}


@dataclass(frozen=True)
class Design:
    recipe: Recipe
    # What had to differ from the defaults, or from what else was asked for, and why.
    forced: list[str]
    # Options that were asked for, but that none of its parts takes.
    dropped: list[str]


@dataclass(frozen=True)
class Request:
    """What a user asked for. The options override the file, and both override a preset."""

    file: Layer
    options: Layer
    # The checkpoint to fine-tune, if either names one.
    init: Init | None = None
    # The options that a checkpoint decides.
    fixed: Set[str] = frozenset()

    @classmethod
    def of(cls, given: Layer) -> "Request":
        options = {name: value for name, value in given.items() if value is not None}
        path, checkpoint = options.pop("recipe", None), options.pop("init", None)
        Recipe.of(**options)
        file = {} if path is None else read_options(Path(path))
        written, init = file.pop("init", None), None
        if checkpoint is not None:
            init = Init(Path(checkpoint))
        elif written is not None:
            init = Init.written_in(Path(path), written)
        return cls(file, options, init)

    def sized(self, size: tuple[int, int]) -> "Request":
        """With this input, unless it names one."""
        return replace(self, file={"size": size, **self.file})

    def design(self) -> Design:
        """Defaults give way to make it work. What the user chose never does."""
        design = self._compose({}, self._firm({}))
        self.require_used([design.recipe])
        return design

    def row(self, varied: Layer) -> Design:
        """For one row of a study, all gives way but what varies and the parts given as options."""
        firm = self._firm(varied)
        if varied.keys() & {"preset", *MAIN_PARTS}:
            firm = varied.keys() | (self.options.keys() & MAIN_PARTS)
        design = self._compose(varied, firm | (MAIN_PARTS if "preset" in varied else set()))
        for name in varied.keys() & design.dropped:
            raise _not_taken(name, flag(name), [design.recipe])
        return design

    def require_used(self, recipes: list[Recipe]) -> None:
        """Refuse an option that none of these recipes honours."""
        for name in self.options:
            wanted = getattr(Recipe.of(**self.options), name)
            if name in PART_OPTIONS and all(each.setting(name) is None for each in recipes):
                raise _not_taken(name, flag(name), recipes)
            if all(getattr(each, name) != wanted for each in recipes):
                mend(recipes[0].but(**{name: wanted}), self.options.keys() | MAIN_PARTS)
        for name in self.file.keys() & PART_OPTIONS.keys():
            # A saved recipe holds the options of parts that the user may now have replaced.
            as_written = _merged(self._layers({})[:2])
            if all(each.setting(name) is None for each in (as_written, *recipes)):
                raise _not_taken(name, f"The recipe's {name}", [as_written])

    def _layers(self, varied: Layer) -> list[Layer]:
        later = {**self.options, **varied}
        preset = Recipe.of(preset=later.get("preset", self.file.get("preset"))).preset
        if preset != self.file.get("preset") and self.file.keys() >= MAIN_PARTS:
            raise InputError(
                f"The recipe names every part, so it would override the preset {preset}. "
                "Give only one of them, or take the parts out of the recipe."
            )
        published = {} if preset is None else PRESETS[preset].options
        return [published, self.file, self.options, varied]

    def _firm(self, varied: Layer) -> set[str]:
        """A layer that changes a part frees the details that earlier ones chose for the old."""
        firm: set[str] = set()
        for layer in self._layers(varied):
            if layer.keys() & MAIN_PARTS:
                firm &= MAIN_PARTS
            firm |= layer.keys()
        return firm

    def _compose(self, varied: Layer, firm: set[str]) -> Design:
        published, file, *later = self._layers(varied)
        file = without_stale_defaults(file, _merged([published, file, *later]))
        recipe, forced = mend(_merged([published, file, *later]), firm, self.fixed)
        # Spelt out, so that what is saved does not depend on a later release's defaults.
        settings = {name: recipe.setting(name) for name in PART_OPTIONS}
        asked = [name for name in PART_OPTIONS if getattr(recipe, name) is not None]
        dropped = [name for name in asked if settings[name] is None]
        forced += [
            f"Has no {name} {recipe.spelt(name)}, since {WHY_NOT_TAKEN[name]}."
            for name in WHY_NOT_TAKEN.keys() & dropped
        ]
        return Design(recipe.but(**settings), forced, dropped)


def _merged(layers: Iterable[Layer]) -> Recipe:
    values: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() & set(LENGTHS):
            values |= dict.fromkeys(LENGTHS)
        values |= layer
    return Recipe.of(**values)


def without_stale_defaults(file: Layer, recipe: Recipe) -> Layer:
    """A saved focal loss's alpha of 0.25, say, must not pass to a loss that replaces it."""
    written = Recipe.of(**file)
    stale = {
        name
        for kind in PARTS
        if kind in file and getattr(written, kind) != getattr(recipe, kind)
        for name, default in written.part(kind).defaults.items()
        if getattr(written, name) == default
    }
    return {name: value for name, value in file.items() if name not in stale}


def _not_taken(name: str, called: str, recipes: list[Recipe]) -> InputError:
    kind = PART_OPTIONS[name]
    takers = [each for each, part in PARTS[kind].parts.items() if name in part.defaults]
    chosen = dict.fromkeys(getattr(recipe, kind) for recipe in recipes)
    why = f": {WHY_NOT_TAKEN[name]}" if name in WHY_NOT_TAKEN else ""
    return InputError(
        f"{called} is for the {PARTS[kind].kind} {' or '.join(takers)}, not {' or '.join(chosen)}"
        f"{why}. Leave it out, or use {flag(kind)} {takers[0]}."
    )
