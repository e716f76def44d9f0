"""`compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from edgedet import defaults
from edgedet.cli import options
from edgedet.cli.output import run
from edgedet.cli.report import show_report
from edgedet.cli.training import with_training_options


@with_training_options
def compare(
    data: Annotated[
        str | None, Argument(help=f"{options.DATA_HELP} Without it, untrained engines are timed.")
    ] = None,
    necks: Annotated[str | None, options.axis()] = None,
    backbones: Annotated[str | None, options.axis()] = None,
    heads: Annotated[str | None, options.axis()] = None,
    poolers: Annotated[str | None, options.axis()] = None,
    assigners: Annotated[str | None, options.axis()] = None,
    losses: Annotated[str | None, options.axis()] = None,
    supervisions: Annotated[str | None, options.axis()] = None,
    presets: Annotated[str | None, options.axis()] = None,
    sizes: Annotated[str | None, options.axis()] = None,
    models: Annotated[
        list[str] | None,
        options.axis("Comma-separated ONNX files, checkpoints or folders, to measure as they are."),
    ] = None,
    runtimes: Annotated[
        str | None, Option(help="Comma-separated.", show_default="the fastest here")
    ] = None,
    precisions: Annotated[
        str | None,
        Option(help="Comma-separated.", show_default="fp16,int8 on TensorRT; fp32,int8 on a CPU"),
    ] = None,
    seeds: Annotated[int, Option(help="Train each design so many times, to see its spread.")] = 1,
    screen: Annotated[
        bool, Option("--screen", help="Rank quickly: train briefly, on one frozen backbone.")
    ] = False,
    ray: Annotated[
        str | None, Option(help="Train on the Ray cluster at this address; 'local' starts one.")
    ] = None,
    budget_ms: options.BudgetMs = None,
    percentile: options.Percentile = defaults.PERCENTILE,
    max_drop: options.MaxDrop = defaults.MAX_DROP,
    workspace_mib: options.Workspace = None,
    score_threshold: options.ScoreThreshold = defaults.SCORING_THRESHOLD,
    threads: options.Threads = None,
    out: Annotated[
        Path | None, Option(help="The study's folder.", show_default="in studies/")
    ] = None,
    json: options.Json = False,
    **training: Any,
) -> None:
    """Train, build and measure one detector per design: latency against mAP."""
    if run("compare", show_report, **locals()).failures:
        raise typer.Exit(1)
