"""`profile`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.bar import Bar
from rich.table import Table
from typer import Option

from edgedet import catalog, defaults
from edgedet.cli import options
from edgedet.cli.output import describe_scores, new_table, print_facts, print_notes, run
from edgedet.cli.terminal import plain_console

if TYPE_CHECKING:
    from edgedet.measure.profiler import SavedProfile
    from edgedet.measure.record import Drift, Pacing, Percentiles, StageCost
    from edgedet.runner import Layer

BAR_WIDTH = 30


def profile(
    engine: options.EngineFolder,
    data: Annotated[
        str | None, Option(help=f"{options.DATA_HELP} Without it, only latency is measured.")
    ] = None,
    split: Annotated[
        str | None, Option(help=options.choices(catalog.SPLITS), show_default="val")
    ] = None,
    score_threshold: options.ScoreThreshold = defaults.SCORING_THRESHOLD,
    threads: options.Threads = None,
    fps: Annotated[
        float | None, Option(help="Also feed frames at this rate, and count missed deadlines.")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(help="Also run for this long, and show drift.", show_default="10 with --fps"),
    ] = None,
    save_detections: Annotated[Path | None, Option(help="Also write COCO results JSON.")] = None,
    out: Annotated[Path | None, Option(help="The .json file.", show_default="in profiles/")] = None,
    json: options.Json = False,
) -> None:
    """Measure one engine's latency and mAP."""
    run("profile", partial(_show_profile, by_window=seconds is not None), **locals())


def _show_profile(result: "SavedProfile", by_window: bool) -> None:
    from edgedet.reporting.conditions import conditions

    tables, facts = [_latency_table(result)], {}
    if result.stages:
        tables.append(_stage_table(result.stages, result.neck is None))
        whole = "compute" if result.latency_ms.compute else "engine"
        facts["Stages"] = f"timed apart; their sum is {result.stages_share:.0%} of {whole}'s p50"
    if result.pacing:
        facts["Paced"] = _pacing(result.pacing, result.manifest.model.batch)
    if result.drift:
        tables += [_drift_table(result.drift)] if by_window else []
        facts["Drift"] = _drift(result.drift)
    for table in tables:
        plain_console().print("", table)
    plain_console().print()
    facts["Accuracy"] = describe_scores(result.accuracy) if result.accuracy else "not measured"
    if best := result.best_f1:
        facts["Best F1"] = (
            f"{best.f1:.3f} at threshold {best.threshold:.3g}: "
            f"precision {best.precision:.3f}, recall {best.recall:.3f}"
        )
    if result.layers and any(layer.precision for layer in result.layers):
        facts["Layers"] = _layers(result.layers)
    print_facts({**facts, **conditions([result]), "Profile": result.file})
    print_notes(result.notes)


def _latency_table(result: "SavedProfile") -> Table:
    from edgedet.runner import GPU_STAGES

    headings = ["Latency, ms", "p50", "p90", "p99", "95% interval: p50", "p99"]
    table = new_table(headings, name_columns=1)
    for stage in ("preprocess", "engine", *GPU_STAGES, "postprocess", "total"):
        if timed := getattr(result.latency_ms, stage):
            cells = [f"  {stage}" if stage in GPU_STAGES else stage, *_cells(timed)]
            if intervals := (result.latency_intervals_ms or {}).get(stage):
                ends = (intervals["p50"], intervals["p99"])
                cells += [f"{each.low:.3f}–{each.high:.3f}" for each in ends]
            table.add_row(*cells)
    if result.pacing:
        table.add_row(f"at {result.pacing.fps:g} fps", *_cells(result.pacing.latency_ms))
    return table


def _stage_table(stages: dict[str, "StageCost"], is_imported: bool) -> Table:
    headings = ["Stage", "ms", "Share", "Multiply-adds M", "Share", "Params M"]
    table = new_table(headings, name_columns=1)
    ms = sum(each.ms for each in stages.values())
    multiply_adds = sum(each.multiply_adds for each in stages.values())
    for stage, cost in stages.items():
        table.add_row(
            "backbone and neck" if is_imported and stage == "backbone" else stage,
            f"{cost.ms:.3f}",
            f"{cost.ms / (ms or 1):.0%}",
            f"{cost.multiply_adds / 1e6:,.1f}",
            f"{cost.multiply_adds / (multiply_adds or 1):.0%}",
            f"{cost.parameters / 1e6:.3f}",
        )
    return table


def _drift_table(drift: "Drift") -> Table:
    is_paced = drift.windows[0].missed is not None
    headings = ["Until, s", "p50", "p90", "p99", *["Missed"] * is_paced, ""]
    table = new_table(headings, name_columns=0)
    table.columns[-1].justify = "left"
    slowest = max(each.latency_ms.p50 for each in drift.windows)
    for each in drift.windows:
        bar = Bar(slowest, 0, each.latency_ms.p50, width=BAR_WIDTH)
        missed = [str(each.missed)] * is_paced
        table.add_row(f"{each.ends_at_s:g}", *_cells(each.latency_ms), *missed, bar)
    return table


def _cells(latency: "Percentiles") -> list[str]:
    return [f"{value:.3f}" for _, value in latency]


def _pacing(pacing: "Pacing", batch: int) -> str:
    unit = "frames" if batch == 1 else f"batches of {batch}"
    text = f"{pacing.missed:,} of {pacing.frames:,} {unit} missed their {1e3 / pacing.fps:.4g} ms"
    late = pacing.missed - pacing.dropped
    return f"{text}: {late:,} late, {pacing.dropped:,} dropped" if pacing.missed else text


def _drift(drift: "Drift") -> str:
    if (change := drift.change) is None:
        return "too few calls to tell"
    verdict = "slower" if change.low > 1 else "faster" if change.high < 1 else "none beyond noise"
    value, low, high = (f"{each - 1:+.1%}" for each in (change.value, change.low, change.high))
    return f"{verdict}: {value} ({low} to {high}), first quarter to last"


def _layers(layers: list["Layer"]) -> str:
    counts = Counter(layer.precision or "another type" for layer in layers)
    return ", ".join(f"{count} in {precision}" for precision, count in counts.most_common())
