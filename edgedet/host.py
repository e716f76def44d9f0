"""This machine, described without naming it or its user."""

import platform
from functools import cache

import archspec.cpu
import joblib

from edgedet.records import Record


class Host(Record):
    cpu: str
    cores: int
    architecture: str
    system: str
    python: str


@cache
def this_host() -> Host:
    return Host(
        cpu=archspec.cpu.brand_string() or platform.machine(),
        # Physical cores, within the process's affinity and a container's quota.
        cores=joblib.cpu_count(only_physical_cores=True),
        architecture=platform.machine(),
        system=platform.system(),
        python=platform.python_version(),
    )
