"""The limits that Linux's control groups, v1 or v2, put on this process.

joblib reads only the root group, and rounds a quota up: two threads on 1.5 CPUs are throttled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Quota:
    cpus: float
    group: Path

    def periods(self) -> tuple[int, int]:
        """How many scheduling periods there have been, and in how many the quota ran out."""
        words = _words(self.group / "cpu.stat")
        counts = dict(zip(words[::2], words[1::2], strict=True))
        return int(counts.get("nr_periods", 0)), int(counts.get("nr_throttled", 0))


def cpu_quota() -> Quota | None:
    """The tightest, since a group is also held to those above it."""
    quotas = []
    for group in _groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match _words(*(group / name for name in files)):
            case [quota, period] if quota.isdigit():  # No limit is "max", or -1.
                quotas.append(Quota(int(quota) / int(period), group))
    return min(quotas, key=lambda each: each.cpus, default=None)


def memory_limit() -> int | None:
    """In bytes."""
    files = ("memory.max", "memory.limit_in_bytes")
    limits = _words(*(group / name for group in _groups("memory") for name in files))
    return min((int(each) for each in limits if each.isdigit()), default=None)


def _groups(controller: str) -> Iterator[Path]:
    """This process's and those above it. A container may see only its own, at the root."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = ROOT / controller if controllers else ROOT, PurePosixPath(path[1:])
            yield from (mount / each for each in (group, *group.parents))


def _words(*files: Path) -> list[str]:
    return [word for file in files if file.exists() for word in file.read_text().split()]
