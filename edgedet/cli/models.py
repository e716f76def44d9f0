"""`train`, `export` and `import`: the commands that make a model."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgedet.cli import options
from edgedet.cli.output import describe_scores, print_facts, print_notes, run
from edgedet.cli.training import with_training_options

if TYPE_CHECKING:
    from edgedet.importers.convert import Imported
    from edgedet.models.export import Exported
    from edgedet.training.train import Trained


@with_training_options
def train(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    out: Annotated[
        Path | None, Option(help="The .safetensors file.", show_default="in checkpoints/")
    ] = None,
    json: options.Json = False,
    **training: Any,
) -> None:
    """Train one detector."""
    run("train", _show_trained, **locals())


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
    run("export", _show_exported, **locals())


def import_model(
    file: Annotated[Path, Argument(help="Another library's .onnx file, or torchvision weights.")],
    family: Annotated[
        str | None,
        Option(help="What made it: see edgedet list.", show_default="from its metadata"),
    ] = None,
    classes: Annotated[
        Path | None,
        Option(help="Class names in order: text, JSON or YAML.", show_default="from its metadata"),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            help="Input side, or WIDTHxHEIGHT, if the file leaves it open.",
            show_default="the family's usual one",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The .onnx or .safetensors file.", show_default="in imported/ or checkpoints/"),
    ] = None,
    json: options.Json = False,
) -> None:
    """Turn someone else's detector into one that every command takes."""
    run("import_model", _show_imported, **locals())


def _show_trained(result: "Trained") -> None:
    images = result.validated_on
    shared = f" in {result.processes} processes" * (result.processes > 1)
    print_facts(
        {
            "Trained": f"{result.steps} steps on {result.device}{shared}, "
            "{:.0f} images/s of {}×{}".format(result.images_per_second, *result.view),
            "Scored on": f"{images.dataset} {images.split} ({images.images} images)",
            "Accuracy": describe_scores(result.accuracy),
            "Checkpoint": result.checkpoint,
            "Recipe": result.recipe_file,
            "Next": f"edgedet export {quote(str(result.checkpoint))}",
        }
    )
    print_notes(result.notes)


def _show_exported(result: "Exported") -> None:
    print_facts(
        {
            "Checked": f"within {result.box_error:.1g} px of PyTorch's boxes "
            f"and {result.score_error:.1g} of its scores",
            "ONNX": result.onnx,
            "Next": f"edgedet build-engine {quote(str(result.onnx))}",
        }
    )


def _show_imported(result: "Imported") -> None:
    from edgedet.manifest import ModelManifest

    manifest, file = result.manifest, quote(str(result.file))
    names = ", ".join(manifest.classes[:5]) + ", …" * (len(manifest.classes) > 5)
    facts: dict[str, object] = {
        "Family": result.family,
        "Classes": f"{len(manifest.classes)}: {names}",
    }
    if isinstance(manifest, ModelManifest):
        before, after = manifest.preprocessing, manifest.postprocessing
        nms = "no NMS" if after.nms_iou is None else f"NMS at IoU {after.nms_iou:g}"
        labels = "one label" if after.labels_per_box == "one" else "many labels"
        facts |= {
            "Input": "{}×{}, {}, batch {}".format(*before.size, before.resize, manifest.batch),
            "Selection": f"{labels} per box, {nms}, at most {after.max_detections} detections",
            "ONNX": result.file,
            "Next": f"edgedet build-engine {file}",
        }
    else:
        facts |= {"Checkpoint": result.file, "Next": f"edgedet export {file}"}
    print_facts(facts)
    print_notes(result.notes)
