"""What a fine-tuning run takes from its checkpoint's recipe, and what it may change."""

from edgedet.designs.compose import PART_OPTIONS, Request, without_stale_defaults
from edgedet.designs.rules import flag
from edgedet.errors import InputError
from edgedet.recipe import LENGTHS, Recipe

# These decide which weights there are, or what they mean.
ARCHITECTURE = (
    *("backbone", "width", "levels", "neck", "repeats", "p6_from"),
    *("head", "shared", "depth", "separable", "group_norm", "coding", "pooler", "anchor_grid"),
)
# These suited the earlier run's data and machine, and say nothing of its detector.
OF_ONE_RUN = {*LENGTHS, "frozen", "batch", "crop", "optimiser", "learning_rate", "seed"}


def inherit(request: Request, earlier: Recipe, init: str) -> Request:
    """The request, with the `earlier` recipe as its lowest layer. `init` names that checkpoint."""
    # An older checkpoint lacks the options that its parts have gained since.
    earlier = earlier.but(**{name: earlier.setting(name) for name in PART_OPTIONS})
    _refuse_contradictions(request, earlier)
    base = earlier.model_dump(exclude=OF_ONE_RUN, exclude_none=True)
    asked = {**request.file, **request.options}
    merged = Recipe.of(**base | asked)
    if merged.size != earlier.size and "anchor_scale" not in asked:
        # Boxes were learnt relative to the anchors, so those keep their size in pixels.
        base["anchor_scale"] *= earlier.anchor_factor / merged.anchor_factor
    architecture = {name: base[name] for name in ARCHITECTURE if name in base}
    kept = {
        name: value
        for name, value in without_stale_defaults(base, merged).items()
        if name not in PART_OPTIONS or merged.setting(name) is not None
    }
    return Request(
        file={**kept, **request.file},
        options={**request.options, **architecture, "init": init},
        fixed=architecture.keys(),
    )


def _refuse_contradictions(request: Request, earlier: Recipe) -> None:
    layer = {**request.file, **request.options}
    asked = Recipe.of(**layer)
    for name in ("preset", *ARCHITECTURE):
        if name in layer and getattr(asked, name) != getattr(earlier, name):
            called = flag(name) if name in request.options else f"The recipe's {name}"
            has = (
                f"no {name}" if getattr(earlier, name) is None else f"{name} {earlier.spelt(name)}"
            )
            raise InputError(
                f"{called} {asked.spelt(name)} contradicts the checkpoint in --init, whose weights "
                f"are for a detector with {has}. Leave it out, or train without --init."
            )
