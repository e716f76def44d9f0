"""`--budget-ms`: finding the designs that are too slow, before any time goes into training them."""

import shutil
from collections.abc import Mapping
from dataclasses import replace

from edgedet.deploy.engine import Engine
from edgedet.measure.bench import Entry
from edgedet.measure.noise import latency
from edgedet.progress import prefixed
from edgedet.study.work import Model, Work


def probe_for(work: Work) -> Work:
    """A study within the study, with no data. What fails there gets its turn in the real one."""
    progress = prefixed(work.progress, "Untrained")
    return replace(work.apart(), folder=work.scratch / "untrained", progress=progress)


def too_slow(
    work: Work, probe: Work, models: Mapping[str, Model], budget_ms: float
) -> dict[str, list[Entry]]:
    """The rows of each design whose every engine is over the budget, beyond the noise.

    Weights do not change an engine's time, and the time around it only adds.
    """
    entries = {label: probe.build_all({label: model}) for label, model in models.items()}
    rows = probe.time([entry for own in entries.values() for entry in own])
    medians = {row.engine: latency(row, "engine", 50) for row in rows}
    ruled_out = {}
    for label, own in entries.items():
        times = [medians[each.engine.folder] for each in own if each.engine.folder in medians]
        if len(times) == len(work.targets) and all(each.low > budget_ms for each in times):
            fastest = min(each.value for each in times)
            reason = (
                f"Timed before training, its fastest engine alone took {fastest:.2f} ms, "
                f"and the budget is {budget_ms:g} ms."
            )
            ruled_out[label] = [_moved(each, work, reason) for each in own]
    return ruled_out


def _moved(entry: Entry, work: Work, reason: str) -> Entry:
    folder = work.engine_folder(entry.engine.folder.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    entry.engine.folder.rename(folder)
    return replace(entry, engine=Engine.read(folder), ruled_out=reason)
