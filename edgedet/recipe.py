"""What to build and how to train it."""

import re
from typing import Annotated, Any, TypedDict

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from typing_extensions import Self

from edgedet import catalog, defaults
from edgedet.errors import InputError, require_one_of
from edgedet.records import Record


def _sides(size: Any) -> Any:
    sides = size if isinstance(size, tuple | list) else re.split("[xX×]", str(size))
    return [*sides, *sides] if len(sides) == 1 else sides


Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
GivenSize = int | str | tuple[int, int]  # 320, "320x256" or (320, 256), width first
Size = Annotated[tuple[Side, Side], BeforeValidator(_sides)]


class Recipe(Record):
    backbone: str = defaults.BACKBONE
    pretrained: bool = True
    neck: Annotated[str, AfterValidator(catalog.NECKS.check)] = defaults.NECK
    head: Annotated[str, AfterValidator(catalog.HEADS.check)] = defaults.HEAD
    assigner: Annotated[str, AfterValidator(catalog.ASSIGNERS.check)] = defaults.ASSIGNER
    loss: Annotated[str, AfterValidator(catalog.LOSSES.check)] = defaults.LOSS
    width: Annotated[int, Field(ge=8, le=1024)] = defaults.WIDTH
    strides: tuple[int, ...] = (8, 16, 32)
    size: Size = (defaults.SIZE, defaults.SIZE)

    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    batch: Annotated[int, Field(ge=2, le=1024)] = defaults.BATCH
    learning_rate: PositiveFloat = defaults.LEARNING_RATE
    seed: Annotated[int, Field(ge=0, lt=2**32)] = defaults.SEED

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        given = [name for name in ("epochs", "minutes", "steps") if getattr(self, name)]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each set how long to train. Give only one.")
        return self

    @classmethod
    def of(cls, **options: Any) -> Self:
        """A recipe from a user's options; None stands for the default."""
        for name in options:
            require_one_of("option", name, cls.model_fields)
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise InputError(f"{options[name]!r} is no valid {name}. {problem['msg']}.") from error

    def but(self, **changes: Any) -> Self:
        return self.of(**{**self.model_dump(), **changes})

    def in_steps(self, steps: int) -> Self:
        return self.but(epochs=None, minutes=None, steps=steps)

    @property
    def has_length(self) -> bool:
        return bool(self.epochs or self.minutes or self.steps)

    @property
    def label(self) -> str:
        return f"{self.neck}-{size_label(self.size)}"


class RecipeOptions(TypedDict, total=False):
    """The keywords that `train` and `compare` share. `Recipe` holds their defaults."""

    backbone: str | None
    pretrained: bool
    head: str | None
    assigner: str | None
    loss: str | None
    width: int | None
    size: GivenSize | None
    epochs: int | None
    minutes: float | None
    steps: int | None
    batch: int | None
    learning_rate: float | None
    seed: int | None


def size_label(size: tuple[int, int]) -> str:
    width, height = size
    return str(width) if width == height else f"{width}x{height}"
