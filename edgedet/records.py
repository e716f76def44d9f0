"""Frozen records, and reading the ones that are stored."""

import json
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import Self

from edgedet.errors import InputError

LARGEST_RECORD = 2**30


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Stored(Record):
    """A record that outlives the process, and so says what it is and which format it has."""

    remedy: ClassVar[str]
    format: str
    format_version: int = 1

    @classmethod
    def format_name(cls) -> str:
        return str(cls.model_fields["format"].default)

    @classmethod
    def parse(cls, text: str | bytes, source: Path) -> Self:
        kind = cls.format_name().replace("-", " ")
        try:
            fields = json.loads(text)
            if not isinstance(fields, dict) or fields.get("format") != cls.format_name():
                raise InputError(f"{source} is not an {kind}. {cls.remedy}")
            version = fields.get("format_version")
            if isinstance(version, int) and version > cls.model_fields["format_version"].default:
                raise InputError(f"{source} has the newer format {version}. Upgrade edgedet.")
            return cls.model_validate(fields)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source} is cut off or damaged ({first_problem(error)}). {cls.remedy}"
            ) from error

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"There is no file {path}. {cls.remedy}")
        if path.stat().st_size > LARGEST_RECORD:
            raise InputError(f"{path} is over 1 GB, so edgedet did not write it. {cls.remedy}")
        return cls.parse(path.read_bytes(), path)

    def write(self, path: Path) -> None:
        path.write_text(to_json(self, indent=1), encoding="utf-8")


def to_json(value: object, indent: int | None = None) -> str:
    """In ASCII, which survives any console and holds file names that are not UTF-8."""

    def simplify(each: object) -> object:
        if isinstance(each, BaseModel):
            return each.model_dump()
        return str(each) if isinstance(each, Path) else to_jsonable_python(each)

    return json.dumps(value, indent=indent, default=simplify)


def first_problem(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
