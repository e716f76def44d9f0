"""edgedet's `engine` median against that of OpenVINO's own benchmark_app, with the same settings.

    python benchmarks/openvino_app.py ENGINE...

The two cannot run side by side, so they alternate, and the median of their ratios is the result.
"""

import re
import subprocess
import sys
from pathlib import Path
from statistics import median

from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.measure.bench import Bench, Entry
from edgedet.progress import silent
from edgedet.runtimes.openvino import FILE

PAIRS = 5
SECONDS = 3


def theirs(engine: Engine, threads: int) -> float:
    precision = "bf16" if engine.manifest.precision == "bf16" else "f32"
    command = [Path(sys.executable).with_name("benchmark_app"), "-m", engine.folder / FILE]
    command += ["-hint", "latency", "-infer_precision", precision, "-t", str(SECONDS)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # With a hint it takes no -nthreads, so its own choice is checked.
    if not re.search(rf"INFERENCE_NUM_THREADS: {threads}\b", report):
        sys.exit(f"benchmark_app does not run on {threads} threads here, as edgedet does.")
    value, unit = re.search(r"Median:\s+([\d.]+) (\w+)", report).groups()
    return float(value) / {"ms": 1, "us": 1000}[unit]


def main(*folders: str) -> None:
    for engine in map(Engine.read, folders):
        pairs = []
        for _ in range(PAIRS):
            (row,) = Bench(None, SCORING_THRESHOLD, None).time([Entry(engine)], silent)
            pairs.append((row.latency_ms.engine.p50, theirs(engine, row.protocol.threads)))
            print("  {:.2f} ms against {:.2f}".format(*pairs[-1]), *row.notes, flush=True)
        print(f"{engine.folder.name}: {median(ours / other for ours, other in pairs):.3f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
