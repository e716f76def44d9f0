"""`profile`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgedet import catalog, defaults
from edgedet.cli import options
from edgedet.cli.output import describe_scores, new_table, print_facts, print_notes, run
from edgedet.cli.terminal import plain_console

if TYPE_CHECKING:
    from edgedet.measure.profiler import SavedProfile
    from edgedet.runner import Layer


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
    save_detections: Annotated[Path | None, Option(help="Also write COCO results JSON.")] = None,
    out: Annotated[Path | None, Option(help="The .json file.", show_default="in profiles/")] = None,
    json: options.Json = False,
) -> None:
    """Measure one engine's latency and mAP."""
    run("profile", _show_profile, **locals())


def _show_profile(result: "SavedProfile") -> None:
    from edgedet.reporting.table import conditions
    from edgedet.runner import GPU_STAGES

    table = new_table(["Latency, ms", "p50", "p90", "p99"], name_columns=1)
    for stage in ("preprocess", "engine", *GPU_STAGES, "postprocess", "total"):
        if timed := getattr(result.latency_ms, stage):
            label = f"  {stage}" if stage in GPU_STAGES else stage
            table.add_row(label, *(f"{value:.3f}" for _, value in timed))
    plain_console().print("", table, "")
    accuracy = describe_scores(result.accuracy) if result.accuracy else "not measured"
    layers = {"Layers": _layers(result.layers)} if result.layers else {}
    facts = {"Accuracy": accuracy}
    if best := result.best_f1:
        facts["Best F1"] = (
            f"{best.f1:.3f} at threshold {best.threshold:.3g}: "
            f"precision {best.precision:.3f}, recall {best.recall:.3f}"
        )
    print_facts({**facts, **layers, **conditions([result]), "Profile": result.file})
    print_notes(result.notes)


def _layers(layers: list["Layer"]) -> str:
    counts = Counter(layer.precision or "another type" for layer in layers)
    return ", ".join(f"{count} in {precision}" for precision, count in counts.most_common())
