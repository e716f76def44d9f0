"""How much time `--screen` saves, and how well its ranking agrees with the full study's.

    python -m benchmarks.screening DATA [--minutes 5] [--out FOLDER]

Both studies have every neck, in FP32 only: INT8 would add time to the full one alone.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import kendalltau, spearmanr

import edgedet


def study(data: Path, minutes: float, out: Path, *flags: str) -> tuple[float, dict[str, float]]:
    """In a new process and folder, so that it pays for its imports and reuses nothing."""
    command = ["compare", data, "--minutes", minutes, "--precisions", "fp32", "--out", out, *flags]
    with TemporaryDirectory() as home:
        start = time.monotonic()
        subprocess.run([sys.executable, "-m", "edgedet", *map(str, command)], cwd=home, check=True)
        seconds = time.monotonic() - start
        rows = edgedet.report(out, out=Path(home, "page.html")).rows
    return seconds, {row.neck: row.accuracy.map for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, help="Keep both studies here.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        data, out = arguments.data.resolve(), (arguments.out or Path(scratch)).resolve()
        quick_seconds, quick = study(data, arguments.minutes, out / "screen", "--screen")
        full_seconds, full = study(data, arguments.minutes, out / "full")

    print(f"{'Neck':9}{'Full':>7}{'Screen':>8}")
    for neck in sorted(full, key=full.get, reverse=True):
        print(f"{neck:9}{full[neck]:7.3f}{quick[neck]:8.3f}")
    pairs = [full[neck] for neck in full], [quick[neck] for neck in full]
    print(f"{full_seconds:.0f} s against {quick_seconds:.0f} s: {quick_seconds / full_seconds:.2f}")
    print(f"Spearman {spearmanr(*pairs).statistic:.2f}, Kendall {kendalltau(*pairs).statistic:.2f}")


if __name__ == "__main__":
    main()
