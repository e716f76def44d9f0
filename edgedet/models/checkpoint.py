"""Checkpoints: safetensors files whose metadata rebuilds the model."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save

from edgedet.errors import InputError, gist
from edgedet.manifest import METADATA_KEY, CheckpointManifest
from edgedet.models.detector import Detector


def save_checkpoint(detector: Detector, manifest: CheckpointManifest, path: Path) -> None:
    tensors = {
        name: each.cpu().contiguous().clone() for name, each in detector.state_dict().items()
    }
    path.write_bytes(save(tensors, {METADATA_KEY: manifest.model_dump_json()}))


def read_manifest(path: Path) -> CheckpointManifest:
    if not path.is_file():
        raise InputError(f"There is no checkpoint at {path}. {CheckpointManifest.remedy}")
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(
            f"{path} is cut off or not a safetensors file ({gist(error)}). "
            f"{CheckpointManifest.remedy}"
        ) from error
    return CheckpointManifest.parse(metadata.get(METADATA_KEY, "{}"), path)


def load_weights(path: Path, manifest: CheckpointManifest, size: tuple[int, int]) -> Detector:
    detector = Detector(manifest.recipe, len(manifest.classes), size=size)
    try:
        detector.load_state_dict(load(path.read_bytes()))
    except RuntimeError as error:
        raise InputError(
            f"The weights in {path} do not fit its detector at this size ({gist(error)}). "
            "Use the size it was trained at, or train again."
        ) from error
    return detector.eval()
