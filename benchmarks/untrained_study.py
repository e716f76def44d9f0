"""How long comparing eight untrained necks takes, and how well a second run agrees with the first.

    python benchmarks/untrained_study.py

A row's relative latency is its median over the geometric mean of its run's medians.
"""

import json
import subprocess
import sys
import time
from statistics import geometric_mean
from tempfile import TemporaryDirectory

COMMAND = """compare --necks none,fpn,unet,panet,bifpn,augfpn,dla,dilated --runtimes openvino
    --precisions fp32,int8 --json"""


def relative_latencies() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "edgedet", *COMMAND.split()]
        rows = json.loads(subprocess.check_output(command, cwd=folder))["rows"]
    medians = {
        f"{row['neck']} {row['precision']}": row["latency_ms"]["engine"]["p50"] for row in rows
    }
    print(
        f"{len(rows)} rows in {time.perf_counter() - start:.0f} s.", *rows[0]["notes"], flush=True
    )
    return {name: ms / geometric_mean(medians.values()) for name, ms in medians.items()}


def main() -> None:
    first, second = relative_latencies(), relative_latencies()
    changes = {name: second[name] / first[name] - 1 for name in first}
    for name, change in changes.items():
        print(f"{name}: {first[name]:.3f}, then {second[name]:.3f} ({change:+.1%})")
    print(f"The largest change is {max(map(abs, changes.values())):.1%}.")


if __name__ == "__main__":
    main()
