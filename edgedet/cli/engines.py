"""`build-engine` and `predict`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgedet import catalog, defaults
from edgedet.cli import options
from edgedet.cli.output import print_facts, run

if TYPE_CHECKING:
    from edgedet.deploy.build import Built
    from edgedet.deploy.predict import Predicted


def build_engine(
    model: Annotated[
        Path,
        Argument(help="An .onnx file from export or import; for the torch runtime, a checkpoint."),
    ],
    runtime: Annotated[
        str | None,
        Option(help=options.choices(catalog.RUNTIMES.parts), show_default="the fastest here"),
    ] = None,
    precision: Annotated[
        str, Option(help=options.choices(catalog.PRECISIONS))
    ] = defaults.PRECISION,
    data: Annotated[
        str | None, Option(help="To calibrate and check on: a dataset, or a folder of images.")
    ] = None,
    batch: Annotated[
        int | None,
        Option(help="Images per call, for a checkpoint. An ONNX file's is set by export."),
    ] = None,
    max_drop: options.MaxDrop = defaults.MAX_DROP,
    workspace_mib: options.Workspace = None,
    out: Annotated[
        Path | None, Option(help="The engine folder.", show_default="in engines/")
    ] = None,
    json: options.Json = False,
) -> None:
    """Build an engine for one runtime and precision."""
    run("build_engine", _show_built, **locals())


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
    run("predict", _show_predicted, lambda result: result.predictions, **locals())


def _show_built(result: "Built") -> None:
    from edgedet.reporting.precision import describe_check

    facts: dict[str, object] = {
        "Built": f"{result.runtime} {result.precision}, for {result.manifest.device}"
    }
    if images := result.manifest.calibrated_on:
        facts["INT8"] = (
            f"{result.int8_share:.1%} of multiply-adds, "
            f"calibrated on {images.dataset} {images.split}"
        )
    if result.precision != "fp32":
        facts["Checked"] = describe_check(result.manifest.check)
    print_facts(facts | {"Engine": result.engine})


def _show_predicted(result: "Predicted") -> None:
    counts = Counter(found.class_name for each in result.predictions for found in each.detections)
    print_facts(
        {
            "Images" if result.predictions[0].frame is None else "Frames": len(result.predictions),
            "Found": ", ".join(f"{count} {name}" for name, count in counts.most_common())
            or "nothing",
            "Drawn in": result.folder,
        }
    )
