"""Checkpoints: safetensors files whose metadata rebuilds the model."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from edgedet.errors import InputError, gist
from edgedet.manifest import METADATA_KEY, CheckpointManifest
from edgedet.models.detector import Detector
from edgedet.records import Stored
from edgedet.storage import checksum, write_whole

S = TypeVar("S", bound=Stored)

_HEADER_LENGTH = struct.Struct("<Q")
# The library writes no space here, so a file that it saves again has no checksum to fail.
_BEFORE_CHECKSUM = f'{{"__metadata__": {{"{checksum.KEY}": "'.encode()
_CHECKSUM_AT = _HEADER_LENGTH.size + len(_BEFORE_CHECKSUM)


def pack(tensors: Mapping[str, Tensor], record: Stored) -> bytes:
    plain = save({name: each.cpu().contiguous().clone() for name, each in tensors.items()})
    (length,) = _HEADER_LENGTH.unpack_from(plain)
    data_at = _HEADER_LENGTH.size + length
    metadata = {checksum.KEY: checksum.BLANK, METADATA_KEY: record.model_dump_json()}
    table = json.loads(plain[_HEADER_LENGTH.size : data_at])
    header = json.dumps({"__metadata__": metadata} | table).encode()
    header += b" " * (-len(header) % 8)  # which aligns the tensors
    return checksum.stamp(_HEADER_LENGTH.pack(len(header)) + header + plain[data_at:], _CHECKSUM_AT)


def save_checkpoint(detector: Detector, manifest: CheckpointManifest, path: Path) -> None:
    write_whole(path, pack(detector.state_dict(), manifest))


def read_record(path: Path, kind: type[S]) -> S:
    """What `pack` put in a file, which must be whole."""
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(
            f"{path} is cut off or not a safetensors file ({gist(error)}). {kind.remedy}"
        ) from error
    record, content = kind.parse(metadata.get(METADATA_KEY, "{}"), path), path.read_bytes()
    if content.startswith(_BEFORE_CHECKSUM, _HEADER_LENGTH.size):
        checksum.verify(content, _CHECKSUM_AT, path, kind.remedy)
    return record


def read_manifest(path: Path) -> CheckpointManifest:
    if not path.is_file():
        raise InputError(f"There is no checkpoint at {path}. {CheckpointManifest.remedy}")
    return read_record(path, CheckpointManifest)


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
