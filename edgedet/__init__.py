"""Find out which object detector to ship on your machine.

Each command of the CLI is one function here. It returns a record and prints nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# These libraries call home by default, and read the switch when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Mirrors can ask for decades here, and the hub's client overflows on a wait of over 24 days.
if (_wait := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_wait), 2_000_000))

from edgedet.errors import EdgedetError as EdgedetError
from edgedet.errors import InputError as InputError

if TYPE_CHECKING:
    from edgedet.catalog import list_parts as list_parts
    from edgedet.datasets.survey import data as data
    from edgedet.deploy.build import build_engine as build_engine
    from edgedet.deploy.engine import open_engine as open_engine
    from edgedet.deploy.predict import predict as predict
    from edgedet.diagnosis import doctor as doctor
    from edgedet.importers.convert import import_model as import_model
    from edgedet.measure.profiler import profile as profile
    from edgedet.models.export import export as export
    from edgedet.reporting.report import report as report
    from edgedet.study.compare import compare as compare
    from edgedet.training.train import train as train

# Loaded on first use, so that help is instant and deployment needs no torch.
_HOMES = {
    "build_engine": "deploy.build",
    "compare": "study.compare",
    "data": "datasets.survey",
    "doctor": "diagnosis",
    "export": "models.export",
    "import_model": "importers.convert",
    "list_parts": "catalog",
    "open_engine": "deploy.engine",
    "predict": "deploy.predict",
    "profile": "measure.profiler",
    "report": "reporting.report",
    "train": "training.train",
}


def __dir__() -> list[str]:
    return ["EdgedetError", "InputError", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgedet' has no attribute {name!r}")
    return getattr(import_module(f"edgedet.{_HOMES[name]}"), name)
