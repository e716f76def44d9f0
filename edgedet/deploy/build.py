"""`build-engine`: from an ONNX file to an engine folder."""

from pathlib import Path

from edgedet import defaults, graph
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import Data, generated_images, open_calibration_images
from edgedet.deploy.choose import fastest_runtime, runtime_for
from edgedet.deploy.fp16 import to_fp16
from edgedet.deploy.int8 import to_int8
from edgedet.errors import InputError
from edgedet.manifest import ENGINE_INDEX, EngineManifest, ModelManifest
from edgedet.progress import Progress, silent
from edgedet.records import Record
from edgedet.storage import PathLike, files_in, new_folder, sha256, slug

CALIBRATION_IMAGES = 128
UNTRAINED_CALIBRATION_IMAGES = 8


class Built(Record):
    engine: Path
    runtime: str
    precision: str
    int8_share: float
    manifest: EngineManifest


def build_engine(
    onnx: PathLike,
    *,
    runtime: str | None = None,
    precision: str = defaults.PRECISION,
    data: Data | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> Built:
    """Build for `runtime`, by default the fastest here. INT8 calibrates on `data`."""
    source = Path(onnx)
    model, described = graph.read_model(source)
    runtime = runtime or fastest_runtime()
    backend = runtime_for(runtime, precision)
    images = None if data is None else open_calibration_images(data, described.classes)
    calibrated_on = None

    default = Path("engines", f"{slug(source.stem)}-{runtime}-{precision}")
    with new_folder(out, default, ENGINE_INDEX, EngineManifest) as draft:
        if precision == "int8":
            images = (images or _stand_in_images(described)).spread(CALIBRATION_IMAGES)
            model = to_int8(model, described, images, backend.int8_layout, progress)
            calibrated_on = images.describe()
        elif precision == "fp16":
            model = to_fp16(model)
        progress("Building", 0.0)
        device = backend.build(model, precision, draft.path)
        total, in_int8 = graph.count_multiply_adds(model)
        manifest = EngineManifest(
            model=described,
            source_sha256=sha256(source),
            runtime=runtime,
            runtime_version=backend.version,
            precision=precision,
            device=device,
            multiply_adds=total // described.batch,
            int8_share=in_int8 / total,
            int8_weight_bits=backend.int8_layout.weight_bits if in_int8 else None,
            calibrated_on=calibrated_on,
            files={name: sha256(draft.path / name) for name in files_in(draft.path)},
        )
        manifest.write(draft.path / ENGINE_INDEX)
        progress("Building", 1.0)
    return Built(
        engine=draft.destination,
        runtime=runtime,
        precision=precision,
        int8_share=manifest.int8_share,
        manifest=manifest,
    )


def _stand_in_images(model: ModelManifest) -> Split:
    if model.trained_on is not None:
        raise InputError(
            "INT8 needs images to calibrate on. Pass --data with the training set "
            f"({model.trained_on.dataset}), or a folder of similar images."
        )
    return generated_images(UNTRAINED_CALIBRATION_IMAGES)
