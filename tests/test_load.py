"""Quotas and other load, from copies of the files that Linux has for them."""

import os

import pytest

from edgedet import host
from edgedet.host import cgroup
from edgedet.measure import load

V1 = "4:memory:/docker/1\n3:cpuset:/\n2:cpu,cpuacct:/docker/1\n0::/\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        host.this_host.cache_clear()

    monkeypatch.setattr(cgroup, "ROOT", tmp_path)
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host.joblib, "cpu_count", lambda **_: 16)
    yield write
    host.this_host.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "quota", "cores"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, None, 16),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 2.5, 2),
        ("0::/\n", {"cpu.max": "25000 50000\n"}, 0.5, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 64, 16),
        ("0::/a/b:c\n", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "800000 100000"}, 3, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None, 16),
        (V1, {"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1.5, 1),
    ],
)
def test_threads_stay_within_the_tightest_quota(container, membership, files, quota, cores):
    container(membership, files)
    assert (host.this_host().cpu_quota, host.this_host().cores) == (quota, cores)
    assert not load.over_quota(cores)
    assert bool(load.over_quota(cores + 1)) == (cores < 16)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a\n", {"a/memory.max": "max\n"}, None),
        ("0::/a\n", {"a/memory.max": "max\n", "memory.max": "4096\n"}, 4096),
        (V1, {"memory/docker/1/memory.limit_in_bytes": "8192\n"}, 8192),
    ],
)
def test_the_memory_limit(container, membership, files, limit):
    container(membership, files)
    assert cgroup.memory_limit() == limit


@pytest.mark.skipif(not load.CPU_TIMES.exists(), reason="needs Linux")
@pytest.mark.parametrize(
    ("busy", "idle", "stolen", "own", "throttled", "expected"),
    [
        (19.8, 0.2, 0, 19.5, 0, None),
        (20, 0, 0, 13, 0, "kept 0.7 of 2 CPUs busy"),
        (9, 16, 0, 4, 0, None),  # The kernel's ticks kept landing on a paced engine's calls.
        (0, 0, 0, 19, 0, None),  # A sandbox's counters never move.
        (17, 0, 3, 17, 0, "gave 0.30 CPUs to other machines"),
        (10, 10, 0, 10, 40, "ran out in 40% of its periods"),
    ],
)
def test_only_real_load_is_reported(
    container, monkeypatch, tmp_path, busy, idle, stolen, own, throttled, expected
):
    """Seconds on two CPUs, over ten. A third is busy, but not this process's."""

    def read(elapsed):
        ticks = [
            int(elapsed * each / 2 * os.sysconf("SC_CLK_TCK")) for each in (busy, idle, stolen)
        ]
        row = "{} 0 0 {} 0 0 0 {} 0 0".format(*ticks)
        other = f"{elapsed * 1000} {'0 ' * 9}"
        files = {
            "stat": f"cpu  {row}\ncpu0 {row}\ncpu1 {other}\ncpu2 {row}\nctxt 1\n",
            "cpu.max": "200000 100000",
            "cpu.stat": f"nr_periods {elapsed * 100}\nnr_throttled {elapsed * throttled}",
        }
        container("0::/\n", files)
        with monkeypatch.context() as patch:
            patch.setattr(load.time, "monotonic", lambda: elapsed * 10)
            patch.setattr(load.time, "process_time", lambda: elapsed * own)
            patch.setattr(os, "sched_getaffinity", lambda _: {0, 2})
            return load.read_counters()

    monkeypatch.setattr(load, "CPU_TIMES", tmp_path / "stat")
    notes = list(load.disturbances(load.load_between(read(1), read(2)), 2, [], "then"))
    assert [expected in note for note in notes] == [True] * bool(expected)
