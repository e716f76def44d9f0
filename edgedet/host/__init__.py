"""This machine, described without naming it or its user."""

import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import archspec.cpu
import joblib

from edgedet.host.cgroup import cpu_quota
from edgedet.records import Record


class Host(Record):
    cpu: str
    cores: int
    # How many CPUs' worth of time a container may use.
    cpu_quota: float | None = None
    architecture: str
    system: str
    python: str


class Gpu(Record):
    name: str
    compute_capability: str
    # Jetsons of different sizes share one name.
    multiprocessors: int
    memory_mib: int

    def __str__(self) -> str:
        return (
            f"{self.name} (compute capability {self.compute_capability}, "
            f"{self.multiprocessors} multiprocessors)"
        )


class GpuState(Record):
    """A GPU at one moment. What cannot be read is None."""

    driver: str | None = None
    clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: int | None = None
    memory_used_mib: int | None = None
    throttling: list[str] | None = None
    other_processes: int | None = None
    power_mode: str | None = None  # a Jetson's


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()


_STATE_PHRASES = {
    "power_mode": "power mode {}",
    "clock_mhz": "{} MHz",
    "power_w": "{} W",
    "temperature_c": "{} °C",
    "memory_used_mib": "{} MiB in use",
    "driver": "driver {}",
}


def describe_states(states: Sequence[GpuState]) -> str:
    """The range of each reading."""
    phrases = []
    for name, phrase in _STATE_PHRASES.items():
        if values := [each for state in states if (each := getattr(state, name)) is not None]:
            ends = (
                each if isinstance(each, str) else f"{each:.0f}"
                for each in (min(values), max(values))
            )
            phrases.append(phrase.format("–".join(dict.fromkeys(ends))))
    return ", ".join(phrases)


@cache
def this_host() -> Host:
    # Physical cores, within the process's affinity.
    cores, quota = joblib.cpu_count(only_physical_cores=True), cpu_quota()
    return Host(
        cpu=archspec.cpu.brand_string() or platform.machine(),
        cores=min(cores, max(1, int(quota.cpus))) if quota else cores,
        cpu_quota=quota.cpus if quota else None,
        architecture=platform.machine(),
        system=platform.system(),
        python=platform.python_version(),
    )
