"""The command line that repeats a study."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from edgedet.datasets.dataset import Dataset
from edgedet.recipe import size_label

_PATHS = ("data", "models", "recipe", "backbone_weights")


def command_for(data: object, options: Mapping[str, object]) -> str:
    """`options` holds None for a default. A page gets passed on, so it names no absolute path."""
    words = ["edgedet", "compare", *([] if data is None else [_spelt("data", data)])]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            words += [f"--{flag}", _spelt(name, value)]
    return shlex.join(words)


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
