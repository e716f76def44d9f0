"""`--models`: the files that a study is given, in place of designs to train."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, product
from pathlib import Path

from edgedet import graph
from edgedet.datasets.dataset import Dataset, Split
from edgedet.deploy.choose import (
    CHECKPOINT_SUFFIX,
    is_checkpoint,
    require_fitting,
    takes_checkpoints,
)
from edgedet.designs.grid import listed
from edgedet.errors import InputError
from edgedet.manifest import STUDY_INDEX, CheckpointManifest, ImageSet, ModelManifest
from edgedet.storage import PathLike, require_outside, settle, slug
from edgedet.study.work import MODELS, Model

Files = Sequence[PathLike] | PathLike


@dataclass(frozen=True)
class Given:
    """Each is read at once, so that a bad file is refused before any work is done."""

    manifests: dict[Path, ModelManifest | CheckpointManifest]

    @classmethod
    def read(cls, files: Files | None, out: PathLike | None) -> "Given":
        paths = {} if files is None else {path.resolve(): path for path in _paths(files)}
        for path in paths:
            require_outside(paths[path], out)
        return cls({path: _manifest_of(path) for path in paths.values()})

    @property
    def trained_on(self) -> list[ImageSet]:
        return [each.trained_on for each in self.manifests.values() if each.trained_on is not None]

    @property
    def has_trained(self) -> bool:
        return any(each.is_trained for each in self.manifests.values())

    @property
    def has_checkpoints(self) -> bool:
        return any(map(is_checkpoint, self.manifests))

    def models(self, taken: Collection[str]) -> dict[str, Model]:
        """Named by file. Labels name folders, which may ignore letter case."""
        models: dict[str, Model] = {}
        for path in self.manifests:
            name = self._name_of(path, taken)
            stem, used = slug(name), {each.lower() for each in (*taken, *models)}
            labels = chain([stem], (f"{stem}-{number}" for number in count(2)))
            label = next(each for each in labels if each.lower() not in used)
            checkpoint, onnx = (path, None) if is_checkpoint(path) else (None, path)
            models[label] = Model(checkpoint, onnx, name=name)
        return models

    def check_runtimes(self, runtimes: Collection[str], has_designs: bool) -> Iterator[str]:
        """Notes on files that a runtime cannot take. One that would get no row is refused."""
        graphs = [path for path in self.manifests if not is_checkpoint(path)]
        has_checkpoints = has_designs or self.has_checkpoints
        for path, runtime in product(graphs, filter(takes_checkpoints, runtimes)):
            if not has_checkpoints or all(map(takes_checkpoints, runtimes)):
                require_fitting(path, runtime)
            yield f"Skipped: {runtime} runs checkpoints, and {path.name} is not one."

    def require_classes(self, dataset: Dataset) -> None:
        for path, manifest in self.manifests.items():
            try:
                dataset.require_known_to(manifest.classes)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error

    def scoring(self, dataset: Dataset, calibrates: bool, notes: list[str]) -> Split:
        """One split for every row, which none of them has seen."""
        unseen = dataset.scoring(None, self.trained_on)
        split = dataset.validation() if calibrates else unseen
        split.require_boxes()
        if len(split.samples) < len(unseen.samples):
            notes.append(
                f"Only {len(split.samples)} of {len(unseen.samples)} images were scored, since "
                "lower precisions are tuned on the rest. Give a dataset with both train and val."
            )
        return split

    def _name_of(self, path: Path, taken: Collection[str]) -> str:
        """Its stem, or as much more of its path as tells it from the others."""
        others = [each for each in self.manifests if each != path]
        if path.stem not in (*taken, *(each.stem for each in others)):
            return path.stem
        for length in range(1, len(path.parts)):
            if all(each.parts[-length:] != path.parts[-length:] for each in others):
                return "/".join(path.parts[-length:])
        return path.as_posix()


def _paths(files: Files) -> Iterator[Path]:
    for item in listed("model", [files] if isinstance(files, str | os.PathLike) else files):
        is_one = os.path.exists(item)  # noqa: PTH110  (whatever commas its name holds)
        for name in [item] if is_one else listed("model", os.fspath(item)):
            path = Path(os.path.expanduser(name))  # noqa: PTH111
            yield from _models_in(path) if path.is_dir() else [path]


def _models_in(folder: Path) -> list[Path]:
    """ONNX files, or else checkpoints. A study stands for its models."""
    settle(folder, STUDY_INDEX)
    home = folder / MODELS if (folder / STUDY_INDEX).is_file() else folder
    for suffix in (".onnx", CHECKPOINT_SUFFIX):
        if found := [path for path in sorted(home.glob("[!.]*")) if path.suffix.lower() == suffix]:
            return found
    raise InputError(f"{folder} holds no ONNX files. {ModelManifest.remedy}")


def _manifest_of(path: Path) -> ModelManifest | CheckpointManifest:
    if not is_checkpoint(path):
        return graph.read_float_model(path)[1]
    from edgedet.models.checkpoint import read_manifest  # Only a checkpoint needs torch.

    return read_manifest(path)
