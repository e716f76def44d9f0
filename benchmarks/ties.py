"""Whether an engine ties with itself, and whether a gap of 10% is found.

    python benchmarks/ties.py ENGINE [RUNS]

Each run times the engine three times over, side by side. The third copy stays busy after each call
for a tenth of what that call took, so its gap is known exactly.
"""

import sys
import time

from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.measure.bench import Bench, Entry
from edgedet.measure.noise import is_faster, ratio
from edgedet.progress import silent

GAP = 0.1


class Slowed(Engine):
    def load(self, *arguments):
        runner = super().load(*arguments)
        run = runner.run

        def run_slowly():
            start = time.perf_counter()
            outputs = run()
            end = start + (1 + GAP) * (time.perf_counter() - start)
            while time.perf_counter() < end:
                pass
            return outputs

        runner.run = run_slowly
        return runner


def main(folder: str, runs: str = "20") -> None:
    entries = [Entry(kind.read(folder)) for kind in (Engine, Engine, Slowed)]
    ties = found = 0
    for _ in range(int(runs)):
        first, twin, slowed = Bench(None, SCORING_THRESHOLD, None).time(entries, silent)
        ties += not (is_faster(first, twin, "engine") or is_faster(twin, first, "engine"))
        found += is_faster(first, slowed, "engine")
        ratios = (ratio(each, first, "engine") for each in (twin, slowed))
        spans = (f"{each.value:.3f} ({each.low:.3f} to {each.high:.3f})" for each in ratios)
        print(f"{first.latency_ms.engine.p50:.2f} ms;", *spans, *first.notes, flush=True)
    print(f"Of {runs} runs, {ties} tied the twins and {found} found the gap.")


if __name__ == "__main__":
    main(*sys.argv[1:])
