"""The command line that repeats a study."""

import os
from collections.abc import Mapping
from pathlib import Path

from edgedet.datasets.dataset import Dataset
from edgedet.recipe import size_label
from edgedet.reporting.commands import command_line

_PATHS = ("data", "models", "recipe", "backbone_weights")


def command_for(data: object, options: Mapping[str, object]) -> str:
    """`options` holds None for a default. A page gets passed on, so it names no absolute path."""
    spelt = {
        name: value if isinstance(value, bool | None) else _spelt(name, value)
        for name, value in options.items()
    }
    return command_line("compare", [] if data is None else [_spelt("data", data)], spelt)


def _spelt(name: str, value: object) -> str:
    if isinstance(value, Dataset):
        return value.name
    if isinstance(value, tuple) and name in ("size", "levels"):
        return size_label(value) if name == "size" else "P{}-P{}".format(*value)
    if isinstance(value, list | tuple):
        return ",".join(_spelt("size" if name == "sizes" else name, each) for each in value)
    if name in _PATHS:
        return ",".join(map(_without_folders, str(value).split(",")))
    return str(value)


def _without_folders(path: str) -> str:
    return f"PATH/TO/{Path(path).name}" if os.path.isabs(path.strip()) else path  # noqa: PTH117
