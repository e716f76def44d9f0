"""`import`: settle a file's family, size and classes, and write it in our own form."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from edgedet import graph
from edgedet.catalog import FAMILIES, WEIGHT_FAMILIES
from edgedet.errors import InputError, needs_extra, require_one_of
from edgedet.importers.builder import Builder
from edgedet.importers.classes import names_in, read_classes
from edgedet.importers.contract import assemble
from edgedet.importers.family import Family, Size
from edgedet.importers.network import Network, explained, fixed_size, run
from edgedet.importers.source import Source
from edgedet.manifest import CheckpointManifest, ModelManifest, require_batch
from edgedet.preprocess import blank_batch
from edgedet.progress import Progress, silent
from edgedet.recipe import GivenSize, Recipe, size_label
from edgedet.records import Record
from edgedet.storage import PathLike, new_file, opens_with, require_outside, slug

WEIGHT_SUFFIXES = (".pth", ".pt", ".safetensors")
# Runtimes' sigmoids are approximate, and can stray just outside 0 to 1.
_SCORE_SLACK = 1e-3


class Imported(Record):
    file: Path
    family: str
    manifest: ModelManifest | CheckpointManifest
    notes: list[str]


def import_model(
    file: PathLike,
    *,
    family: str | None = None,
    classes: PathLike | Sequence[str] | None = None,
    size: GivenSize | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> Imported:
    """Turn another library's ONNX file into ours, or torchvision's weights into a checkpoint.

    `classes` is the names in the model's order, or a file of them.
    """
    path = Path(file)
    if family is not None:
        require_one_of("family", family, [*FAMILIES.parts, *WEIGHT_FAMILIES])
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give an .onnx file, or torchvision weights.")
    require_outside(path, out)
    if isinstance(classes, str | os.PathLike):
        classes = read_classes(Path(classes))
    names = None if classes is None else names_in(list(classes))
    if classes is not None and names is None:
        raise InputError(f"{classes!r} are no class names. Give a name for each class.")
    sides = None if size is None else Recipe.of(size=size).size
    is_weights = path.suffix.lower() in WEIGHT_SUFFIXES
    if family is not None and is_weights != (family in WEIGHT_FAMILIES):
        wanted = "an ONNX export" if is_weights else f"weights ({', '.join(WEIGHT_SUFFIXES)})"
        raise InputError(f"The family {family} is imported from {wanted}, not {path}. Give that.")

    progress("Importing", 0.0)
    manifest: ModelManifest | CheckpointManifest
    if is_weights:
        with needs_extra("train", "Importing weights"):
            from edgedet.models.torchvision_weights import import_weights
        result, manifest, notes = import_weights(path, family, names, sides, out)
    else:
        default = Path("imported", f"{slug(path.stem)}.onnx")
        with new_file(out, default, opens_with(graph.read_model)) as draft:
            model, manifest, notes = _convert(Source.read(path, names), family, sides)
            draft.path.write_bytes(graph.file_content(model))
        result = draft.destination
    progress("Importing", 1.0)
    return Imported(file=result, family=str(manifest.origin), manifest=manifest, notes=notes)


def _convert(
    source: Source, asked: str | None, asked_size: Size | None
) -> tuple[onnx.ModelProto, ModelManifest, list[str]]:
    name, family = _settle_family(source, asked, asked_size)
    size = _settle_size(family, asked_size)
    network = Network.of(source, size, family.constants(size))
    require_batch(network.batch)
    if not family.fits(network):
        raise InputError(
            f"{source.path} gives {network.describe_outputs()}, but {name} has {family.outputs}. "
            f"{_candidates(source, network)}"
        )
    tail = Builder("decode")
    decoded = family.decode(network, tail)
    classes = family.classes()
    if classes is not None and len(classes) != decoded.classes:
        raise InputError(
            f"As {name}, {source.path} has {decoded.classes} classes, but {len(classes)} are "
            "named. Give --classes a name for each, in the model's order."
        )
    model = assemble(network, family.pixels(), tail, decoded, source.path)
    manifest = ModelManifest(
        recipe=None,
        classes=classes or [f"class {number}" for number in range(decoded.classes)],
        trained_on=None,
        origin=name,
        parameters=graph.parameters_by_stage(model).total(),
        batch=network.batch,
        preprocessing=family.resize(size),
        postprocessing=decoded.selection,
    )
    graph.seal(model, manifest)
    _require_sound(model, manifest, source.path)

    notes = decoded.selection.notes
    if asked_size is None and not all(fixed_size(source)):
        notes.append(f"Its input size was open, and is now {size_label(size)}. --size sets it.")
    if classes is None:
        notes.append("Its classes are only numbered. To score it, name them with --classes.")
    elif shared := [name for name, count in Counter(classes).items() if count > 1]:
        notes.append(f"Classes that share a name are scored as one: {', '.join(shared)}.")
    if source.was_fp16:
        notes.append("Its FP16 weights are now FP32. `build-engine --precision` sets an engine's.")
    return model, manifest, notes


def _families(source: Source) -> dict[str, Family]:
    return {name: FAMILIES.load(name)(source) for name in FAMILIES.parts}


def _settle_family(source: Source, asked: str | None, size: Size | None) -> tuple[str, Family]:
    families = _families(source)
    declared = next((name for name, each in families.items() if each.is_declared()), None)
    # A library's name stands for whichever of its forms the metadata gives.
    if declared and asked and not f"{declared}-".startswith(f"{asked}-"):
        raise InputError(
            f"The metadata of {source.path} says {declared}, not {asked}. Leave out --family."
        )
    if name := declared or asked:
        return name, families[name]
    size = _settle_size(next(iter(families.values())), size)
    constants = {
        name: value for each in families.values() for name, value in each.constants(size).items()
    }
    raise InputError(
        f"Nothing in {source.path} says which family it is of. "
        f"{_candidates(source, Network.of(source, size, constants))}"
    )


def _candidates(source: Source, network: Network) -> str:
    if fitting := [name for name, each in _families(source).items() if each.fits(network)]:
        return f"Give --family; its outputs fit {', '.join(fitting)}."
    return f"No family has outputs like {network.describe_outputs()}: see `edgedet list`."


def _settle_size(family: Family, asked: Size | None) -> Size:
    fixed, wanted = fixed_size(family.source), asked or family.usual_size()
    size = fixed[0] or wanted[0], fixed[1] or wanted[1]
    if asked not in (None, size):
        raise InputError(
            f"{family.source.path} has a fixed size of {size_label(size)}. "
            "Leave out --size, or export it again at the size that you want."
        )
    return size


def _require_sound(model: onnx.ModelProto, manifest: ModelManifest, path: Path) -> None:
    """Read as the wrong family, a file seldom gives probabilities and finite boxes."""
    with explained(path, manifest.preprocessing.size):
        boxes, scores = run(model, blank_batch(manifest.batch, manifest.preprocessing)).values()
    if not (np.isfinite(boxes).all() and (np.abs(scores - 0.5) <= 0.5 + _SCORE_SLACK).all()):
        raise InputError(
            f"As {manifest.origin}, {path} gives scores outside 0 to 1, or boxes that are not "
            "finite. Check --family, and that its own library gets detections from it."
        )
