"""How much of each engine's median its stages add up to.

python benchmarks/stages.py ENGINE...
"""

import sys

from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.measure.bench import Bench, Entry
from edgedet.progress import silent


def main(*folders: str) -> None:
    entries = [Entry(Engine.read(folder)) for folder in folders]
    rows = Bench(None, SCORING_THRESHOLD, None).time(entries, silent)
    for row in rows:
        stages = ", ".join(f"{name} {cost.ms:.2f}" for name, cost in row.stages.items())
        whole = row.latency_ms.engine.p50
        print(f"{row.engine.name}: {row.stages_share:.1%} of {whole:.2f} ms ({stages})")
    print(*dict.fromkeys(note for row in rows for note in row.notes), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
