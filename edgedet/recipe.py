"""What to build and how to train it."""

import os
import re
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from edgedet import catalog, defaults
from edgedet.errors import InputError, require_one_of
from edgedet.presets import PRESETS
from edgedet.records import Record

LENGTHS = ("epochs", "minutes", "steps")
# The shorter side of the inputs that the papers' anchors and size ranges were chosen for.
PAPER_SIDE = 800


def _sides(size: Any) -> Any:
    sides = size if isinstance(size, tuple | list) else re.split("[xX×]", str(size))
    return [*sides, *sides] if len(sides) == 1 else sides


def _first_and_last(levels: Any) -> tuple[int, int]:
    """A bare number is refused: it could be a level, or a count of them."""
    text = "-".join(map(str, levels)) if isinstance(levels, tuple | list) else str(levels)
    found = re.fullmatch(r"p?([2-5])[-–]p?([5-7])|p(5)", text.lower().replace(" ", ""))
    if found is None:
        raise ValueError("Give a range that starts from P2 to P5 and ends from P5 to P7, or P5")
    return int(found[1] or found[3]), int(found[2] or found[3])


Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
GivenSize = int | str | tuple[int, int]  # 320, "320x256" or (320, 256), width first
Size = Annotated[tuple[Side, Side], BeforeValidator(_sides)]
PresetName = Annotated[str, AfterValidator(partial(require_one_of, "preset", valid=PRESETS))]


class Recipe(Record):
    """The catalog says which parts take each of the optional details, and their defaults."""

    preset: PresetName | None = None
    # The checkpoint that was fine-tuned, as NAME#HASH: never a path, since profiles hold recipes.
    init: str | None = None
    backbone: str = defaults.BACKBONE
    pretrained: bool = True
    frozen: bool = False
    size: Size = (defaults.SIZE, defaults.SIZE)
    width: Annotated[int, Field(ge=8, le=1024)] = defaults.WIDTH
    levels: Annotated[tuple[int, int], BeforeValidator(_first_and_last)] = defaults.LEVELS

    neck: Annotated[str, AfterValidator(catalog.NECKS.check)] = defaults.NECK
    repeats: Annotated[int, Field(ge=1, le=16)] | None = None
    p6_from: Literal["p5", "c5"] | None = None

    head: Annotated[str, AfterValidator(catalog.HEADS.check)] = defaults.HEAD
    shared: bool | None = None
    depth: Annotated[int, Field(ge=0, le=16)] | None = None
    separable: bool | None = None
    group_norm: bool | None = None
    coding: Literal["distances", "deltas"] | None = None
    quality: Literal["centerness", "iou"] | None = None
    rois: Annotated[int, Field(ge=4, le=1000)] | None = None
    pooler: Annotated[str, AfterValidator(catalog.POOLERS.check)] | None = None
    anchor_scale: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    anchor_grid: Literal["centres", "torchvision"] = "centres"
    nms_iou: Annotated[float, Field(gt=0, le=1)] = defaults.NMS_IOU

    assigner: Annotated[str, AfterValidator(catalog.ASSIGNERS.check)] = defaults.ASSIGNER
    positive_iou: Annotated[float, Field(ge=0.5, le=1)] | None = None
    background_iou: Annotated[float, Field(gt=0, le=0.5)] | None = None
    voting: bool | None = None

    loss: Annotated[str, AfterValidator(catalog.LOSSES.check)] = defaults.LOSS
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = None
    gamma: Annotated[float, Field(ge=0, le=10)] | None = None
    samples: Annotated[int, Field(ge=0, le=2**20)] | None = None
    box_loss: Annotated[str, AfterValidator(catalog.BOX_LOSSES.check)] = defaults.BOX_LOSS
    beta: NonNegativeFloat | None = None
    box_weight: PositiveFloat = defaults.BOX_WEIGHT
    supervision: Annotated[str, AfterValidator(catalog.SUPERVISIONS.check)] = defaults.SUPERVISION

    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    batch: Annotated[int, Field(ge=2, le=1024)] = defaults.BATCH
    crop: Annotated[float, Field(gt=0, le=1)] = defaults.CROP
    optimiser: Literal["muon", "adamw"] = defaults.OPTIMISER
    learning_rate: PositiveFloat = defaults.LEARNING_RATE
    seed: Annotated[int, Field(ge=0, lt=2**32)] = defaults.SEED

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_stray_boolean(cls, value: object, info: ValidationInfo) -> object:
        """pydantic would take `true` for 1."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation not in (bool, bool | None):
            raise ValueError("It is not a switch")
        return value

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        given = [name for name in LENGTHS if getattr(self, name)]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each set how long to train. Give only one.")
        return self

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Each option is checked, but not how they combine. None stands for the default."""
        for name in options:
            require_one_of("option", name, cls.model_fields)
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name, advice = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            raise InputError(f"{options[name]!r} is no valid {name}. {advice}.") from error

    def but(self, **changes: Any) -> Self:
        return self.of(**{**self.model_dump(), **changes})

    def in_steps(self, steps: int) -> Self:
        return self.but(epochs=None, minutes=None, steps=steps)

    def part(self, kind: str) -> catalog.Part:
        return catalog.PARTS[kind].parts[getattr(self, kind)]

    def has(self, kind: str, trait: str) -> bool:
        return trait in self.part(kind).traits

    def setting(self, name: str) -> Any:
        """A part's option or else its default, or None if no part here takes it."""
        for kind in catalog.PARTS:
            if name in (taken := self.part(kind).defaults):
                return taken[name] if getattr(self, name) is None else getattr(self, name)
        return None

    def make(self, kind: str, *arguments: object) -> Any:
        options = {name: self.setting(name) for name in self.part(kind).options}
        return catalog.PARTS[kind].load(getattr(self, kind))(*arguments, **options)

    def spelt(self, name: str) -> str:
        """A field's value as a user would type it."""
        value = getattr(self, name)
        if name == "levels":
            return "-".join(f"P{level}" for level in dict.fromkeys(value))
        return size_label(value) if name == "size" else str(value)

    @property
    def strides(self) -> list[int]:
        return [2**level for level in range(self.levels[0], self.levels[1] + 1)]

    @property
    def anchor_factor(self) -> float:
        """Anchors and size ranges shrink with the input, or the coarse levels would sit idle."""
        if self.anchor_grid == "torchvision":  # whose anchors are the same at any size
            return self.anchor_scale
        return self.anchor_scale * min(1, min(self.size) / PAPER_SIDE)

    @property
    def has_length(self) -> bool:
        return bool(self.epochs or self.minutes or self.steps)

    @property
    def label(self) -> str:
        return f"{self.preset or self.neck}-{size_label(self.size)}"


class RecipeOptions(TypedDict, total=False):
    """The keywords that `train` and `compare` share: `Recipe`'s fields, and a TOML file of them."""

    recipe: str | os.PathLike[str] | None
    init: str | os.PathLike[str] | None
    preset: str | None
    backbone: str | None
    pretrained: bool | None
    frozen: bool | None
    size: GivenSize | None
    width: int | None
    levels: str | tuple[int, int] | None
    neck: str | None
    repeats: int | None
    p6_from: str | None
    head: str | None
    shared: bool | None
    depth: int | None
    separable: bool | None
    group_norm: bool | None
    coding: str | None
    quality: str | None
    rois: int | None
    pooler: str | None
    anchor_scale: float | None
    anchor_grid: str | None
    nms_iou: float | None
    assigner: str | None
    positive_iou: float | None
    background_iou: float | None
    voting: bool | None
    loss: str | None
    alpha: float | None
    gamma: float | None
    samples: int | None
    box_loss: str | None
    beta: float | None
    box_weight: float | None
    supervision: str | None
    epochs: int | None
    minutes: float | None
    steps: int | None
    batch: int | None
    crop: float | None
    optimiser: str | None
    learning_rate: float | None
    seed: int | None


def size_label(size: tuple[int, int]) -> str:
    width, height = size
    return str(width) if width == height else f"{width}x{height}"
