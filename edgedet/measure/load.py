"""Noticing what else disturbed a measurement. The CPU's counters are Linux's."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgedet.host import GpuState, this_host
from edgedet.host.cgroup import cpu_quota
from edgedet.measure.record import Load

CPU_TIMES = Path("/proc/stat")
# The counters move in steps of 10 ms.
SHORTEST_SECONDS = 0.5
# A quiet machine's services stay under this. Each core that the engine leaves free adds a little.
QUIET_CORES = 0.2
QUIET_SHARE_OF_FREE_CORES = 0.05
QUIET_STOLEN_SHARE = 0.05
QUIET_THROTTLED_SHARE = 0.05


@dataclass(frozen=True)
class Counters:
    """Seconds since some moment in the past."""

    clock: float
    own: float
    # A row for each CPU that this process may use: busy, idle and stolen.
    cpus: NDArray[np.float64]
    periods: tuple[int, int] | None


def read_counters() -> Counters | None:
    if not CPU_TIMES.exists():
        return None
    ours, rows = {f"cpu{number}" for number in os.sched_getaffinity(0)}, []
    for name, *ticks in map(str.split, CPU_TIMES.read_text().splitlines()):
        if name in ours:
            user, nice, system, idle, io_wait, irq, soft_irq, stolen = map(int, ticks[:8])
            rows.append((user + nice + system + irq + soft_irq, idle + io_wait, stolen))
    if len(rows) != len(ours):  # A container may be shown made-up CPUs.
        return None
    quota, seconds = cpu_quota(), np.array(rows) / os.sysconf("SC_CLK_TCK")
    periods = quota.periods() if quota else None
    return Counters(time.monotonic(), time.process_time(), seconds, periods)


def load_between(before: Counters | None, after: Counters | None) -> Load | None:
    if before is None or after is None or after.clock - before.clock < SHORTEST_SECONDS:
        return None
    seconds = after.clock - before.clock
    busy, idle, stolen = after.cpus.sum(axis=0) - before.cpus.sum(axis=0)
    # Busy time is sampled at each tick, which a paced run can fall in step with. Idle time is not.
    busy = min(busy, len(after.cpus) * seconds - idle - stolen)
    throttled_share = None
    if before.periods and after.periods:
        periods, throttled = np.subtract(after.periods, before.periods)
        throttled_share = throttled / max(periods, 1)
    return Load(
        cpus=len(after.cpus),
        other_cores=max(0.0, busy - (after.own - before.own)) / seconds,
        stolen_cores=max(0.0, stolen) / seconds,
        throttled_share=throttled_share,
    )


def disturbances(
    load: Load | None, threads: int | None, states: Sequence[GpuState], when: str
) -> Iterator[str]:
    """`when` ends each sentence."""
    if load is not None:
        busy = min(threads or 1, load.cpus)
        if load.other_cores > QUIET_CORES + QUIET_SHARE_OF_FREE_CORES * (load.cpus - busy):
            yield (
                f"Other processes kept {load.other_cores:.1f} of {load.cpus} CPUs busy {when}. "
                "Latency may be too high: repeat on a quiet machine."
            )
        if load.stolen_cores > QUIET_STOLEN_SHARE * busy:
            yield f"The hypervisor gave {load.stolen_cores:.2f} CPUs to other machines {when}."
        if (load.throttled_share or 0) > QUIET_THROTTLED_SHARE:
            yield f"The CPU quota ran out in {load.throttled_share:.0%} of its periods {when}."
    if reasons := sorted({reason for each in states for reason in each.throttling or ()}):
        yield f"The GPU was throttled {when}: {', '.join(reasons)}."
    if any(each.other_processes for each in states):
        yield f"Other processes had the GPU open {when}."


def over_quota(threads: int | None) -> list[str]:
    host = this_host()
    if host.cpu_quota is None or (threads or 0) <= max(1, host.cpu_quota):
        return []
    return [
        f"{threads} threads shared a quota of {host.cpu_quota:g} CPUs, so calls may stall. "
        f"Try --threads {host.cores}."
    ]
