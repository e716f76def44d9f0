"""`export`: from a checkpoint to a simplified ONNX file that is known to match it."""

import ast
from pathlib import Path

import onnx
import onnxsim
import torch

from edgedet import graph
from edgedet.errors import EdgedetError, gist
from edgedet.manifest import ModelManifest, require_batch
from edgedet.models.agreement import BOX_TOLERANCE, SCORE_TOLERANCE, largest_errors
from edgedet.models.checkpoint import load_weights, read_manifest
from edgedet.models.detector import Deployed, Detector
from edgedet.models.runner import TorchRunner
from edgedet.preprocess import blank_batch
from edgedet.progress import Progress, silent
from edgedet.quiet import quietly
from edgedet.recipe import GivenSize, Recipe, size_label
from edgedet.records import Record
from edgedet.runtimes.onnxruntime import Session
from edgedet.storage import PathLike, new_file, opens_with


class Exported(Record):
    onnx: Path
    box_error: float
    score_error: float
    manifest: ModelManifest


def export(
    checkpoint: PathLike,
    *,
    size: GivenSize | None = None,
    batch: int = 1,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write a checkpoint as ONNX, by default beside it and at the size it was trained at."""
    require_batch(batch)
    source = Path(checkpoint)
    trained = read_manifest(source)
    sides = trained.recipe.size if size is None else Recipe.of(size=size).size
    suffix = "" if sides == trained.recipe.size else f"-at-{size_label(sides)}"
    default = source.with_name(f"{source.stem}{suffix}.onnx")

    with new_file(out, default, opens_with(graph.read_model)) as draft:
        progress("Exporting", 0.0)
        detector = load_weights(source, trained, sides)
        manifest = detector.describe(trained, batch)
        model = graph.file_content(_to_onnx(detector, manifest))
        box_error, score_error = largest_errors(
            TorchRunner(detector, manifest), Session(model, manifest), manifest
        )
        if not (box_error <= BOX_TOLERANCE and score_error <= SCORE_TOLERANCE):
            raise EdgedetError(
                f"The ONNX graph differs from PyTorch by {box_error:.3g} px in boxes and "
                f"{score_error:.3g} in scores, so it was not written. Try another backbone or size."
            )
        draft.path.write_bytes(model)
        progress("Exporting", 1.0)
    return Exported(
        onnx=draft.destination, box_error=box_error, score_error=score_error, manifest=manifest
    )


def _to_onnx(detector: Detector, manifest: ModelManifest) -> onnx.ModelProto:
    example = torch.from_numpy(blank_batch(manifest.batch, manifest.preprocessing))
    try:
        with quietly():
            program = torch.onnx.export(
                Deployed(detector).eval(),
                (example,),
                input_names=[graph.INPUT],
                output_names=graph.OUTPUTS,
                opset_version=graph.OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise EdgedetError(
            f"PyTorch cannot export this detector ({gist(error.__cause__ or error)}). "
            "Try another backbone."
        ) from error
    assert program is not None
    model = program.model_proto
    for index, node in enumerate(model.graph.node):
        node.name = f"{detector.stage_of(_scope(node))}/{index}"
    model.ir_version = graph.IR_VERSION
    model, _ = onnxsim.simplify(model)
    graph.label_stages(model.graph)
    graph.seal(model, manifest)
    onnx.checker.check_model(model, full_check=True)
    return model


def _scope(node: onnx.NodeProto) -> str:
    """The innermost of the detector's modules that a node was traced in, if any."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))
    inside = [scope.removeprefix("detector.") for scope in scopes if scope.startswith("detector.")]
    return inside[-1] if inside else ""
