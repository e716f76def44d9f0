"""The commands. Each one's parameters are the keywords of the library function that it calls."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import edgedet
from edgedet import catalog, defaults
from edgedet.cli import options, render
from edgedet.cli.terminal import failures_explained, progress_display

app = typer.Typer(
    help="Find out which object detector to ship on this machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


@app.command()
def compare(
    data: Annotated[
        str | None, Argument(help=f"{options.DATA_HELP} Without it, untrained engines are timed.")
    ] = None,
    necks: Annotated[str, Option(help="Comma-separated.")] = ",".join(catalog.NECKS.parts),
    sizes: Annotated[str | None, Option(help="Comma-separated; instead of --size.")] = None,
    runtimes: Annotated[
        str | None, Option(help="Comma-separated.", show_default="the fastest here")
    ] = None,
    precisions: Annotated[str, Option(help="Comma-separated.")] = defaults.PRECISIONS,
    score_threshold: options.ScoreThreshold = defaults.SCORING_THRESHOLD,
    threads: options.Threads = None,
    backbone: options.Backbone = defaults.BACKBONE,
    backbone_weights: options.BackboneWeights = None,
    pretrained: options.Pretrained = True,
    head: options.Head = defaults.HEAD,
    width: options.Width = defaults.WIDTH,
    size: options.Size = None,
    minutes: options.Minutes = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    assigner: options.Assigner = defaults.ASSIGNER,
    loss: options.Loss = defaults.LOSS,
    batch: options.Batch = defaults.BATCH,
    learning_rate: options.LearningRate = defaults.LEARNING_RATE,
    seed: options.Seed = defaults.SEED,
    device: options.Device = None,
    out: Annotated[
        Path | None, Option(help="The study's folder.", show_default="in studies/")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train, build and measure one detector per neck: latency against mAP."""
    if _run("compare", render.report, **locals()).failures:
        raise typer.Exit(1)


@app.command()
def train(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    neck: Annotated[
        str, options.detector(f"One of: {options.choices(catalog.NECKS)}.")
    ] = defaults.NECK,
    backbone: options.Backbone = defaults.BACKBONE,
    backbone_weights: options.BackboneWeights = None,
    pretrained: options.Pretrained = True,
    head: options.Head = defaults.HEAD,
    width: options.Width = defaults.WIDTH,
    size: options.Size = None,
    minutes: options.Minutes = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    assigner: options.Assigner = defaults.ASSIGNER,
    loss: options.Loss = defaults.LOSS,
    batch: options.Batch = defaults.BATCH,
    learning_rate: options.LearningRate = defaults.LEARNING_RATE,
    seed: options.Seed = defaults.SEED,
    device: options.Device = None,
    out: Annotated[
        Path | None, Option(help="The .safetensors file.", show_default="in checkpoints/")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train one detector."""
    _run("train", render.trained, **locals())


@app.command()
def export(
    checkpoint: Annotated[Path, Argument(help="A .safetensors file from train.")],
    size: Annotated[
        str | None, Option(help="Input side, or WIDTHxHEIGHT.", show_default="as trained")
    ] = None,
    batch: Annotated[int, Option(help="Images per call.")] = 1,
    out: Annotated[
        Path | None, Option(help="The .onnx file.", show_default="beside the checkpoint")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write a checkpoint as ONNX, checked against PyTorch."""
    _run("export", render.exported, **locals())


@app.command()
def build_engine(
    onnx: Annotated[Path, Argument(help="An .onnx file from export.")],
    runtime: Annotated[
        str | None,
        Option(
            help=f"One of: {options.choices(catalog.RUNTIMES)}.", show_default="the fastest here"
        ),
    ] = None,
    precision: Annotated[
        str, Option(help=f"One of: {', '.join(catalog.PRECISIONS)}.")
    ] = defaults.PRECISION,
    data: Annotated[
        str | None, Option(help="For INT8: the dataset, or a folder of unlabelled images.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The engine folder.", show_default="in engines/")
    ] = None,
    json: options.Json = False,
) -> None:
    """Build an engine for one runtime and precision."""
    _run("build_engine", render.built, **locals())


@app.command()
def profile(
    engine: options.EngineFolder,
    data: Annotated[
        str | None, Option(help=f"{options.DATA_HELP} Without it, only latency is measured.")
    ] = None,
    split: Annotated[
        str | None, Option(help=f"One of: {', '.join(catalog.SPLITS)}.", show_default="val")
    ] = None,
    score_threshold: options.ScoreThreshold = defaults.SCORING_THRESHOLD,
    threads: options.Threads = None,
    save_detections: Annotated[Path | None, Option(help="Also write COCO results JSON.")] = None,
    out: Annotated[Path | None, Option(help="The .json file.", show_default="in profiles/")] = None,
    json: options.Json = False,
) -> None:
    """Measure one engine's latency and mAP."""
    _run("profile", render.profiled, **locals())


@app.command()
def report(
    profiles: Annotated[list[Path], Argument(help="Profiles, or folders of them.")],
    out: Annotated[Path | None, Option(help="The .html file.", show_default="in reports/")] = None,
    plot: Annotated[Path | None, Option(help="Also save the plot: .png, .svg or .pdf.")] = None,
    json: options.Json = False,
) -> None:
    """Make the table, plot and page from saved profiles."""
    _run("report", render.report, **locals())


@app.command()
def predict(
    engine: options.EngineFolder,
    source: Annotated[Path, Argument(help="An image, a folder of images or a video.")],
    score_threshold: options.ScoreThreshold = defaults.SHOWING_THRESHOLD,
    threads: options.Threads = None,
    out: Annotated[
        Path | None, Option(help="The folder to draw into.", show_default="in predictions/")
    ] = None,
    json: options.Json = False,
) -> None:
    """Find objects, and draw their boxes."""
    _run("predict", render.predicted, lambda result: result.predictions, **locals())


@app.command("list")
def list_parts(json: options.Json = False) -> None:
    """Show the necks, heads, assigners, losses and runtimes on offer."""
    (render.as_json if json else render.parts)(catalog.list_parts())


def _run(
    function: str,
    show: Callable[[Any], None],
    document: Callable[[Any], Any] = lambda result: result,
    /,
    *,
    json: bool,
    **arguments: Any,
) -> Any:
    with failures_explained(), progress_display() as progress:
        result = getattr(edgedet, function)(**arguments, progress=progress)
    if json:
        render.as_json(document(result))
    else:
        show(result)
    return result


def main() -> None:
    # We report unreadable images and videos ourselves, with their names.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    # A class name may hold characters that the console's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # So that `docker stop` and `timeout` clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="edgedet")
