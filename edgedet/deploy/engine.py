"""Opening an engine folder."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from edgedet.defaults import SHOWING_THRESHOLD
from edgedet.deploy.choose import load_runtime
from edgedet.errors import InputError
from edgedet.host import this_host
from edgedet.manifest import ENGINE_INDEX, EngineManifest
from edgedet.predictor import Predictor, require_threshold
from edgedet.runner import Runner
from edgedet.storage import PathLike, settle, sha256

MOST_THREADS = 1024


@dataclass(frozen=True)
class Engine:
    """An engine on disk that is whole, and that this machine can run."""

    folder: Path
    manifest: EngineManifest

    @classmethod
    def read(cls, path: PathLike) -> "Engine":
        folder = Path(path)
        settle(folder, ENGINE_INDEX)
        if not (folder / ENGINE_INDEX).is_file():
            raise InputError(f"There is no engine at {folder}. {EngineManifest.remedy}")
        manifest = EngineManifest.read(folder / ENGINE_INDEX)
        for name, digest in manifest.files.items():
            if not (folder / name).is_file() or sha256(folder / name) != digest:
                raise _rebuild(f"{folder / name} is missing, cut off or changed.", manifest, folder)
        runtime = load_runtime(manifest.runtime)
        if mismatch := runtime.mismatch(manifest):
            raise _rebuild(f"{folder} was built for {mismatch}.", manifest, folder)
        runtime.require_run()
        return cls(folder, manifest)

    def load(self, threads: int | None, cache: Path | None = None) -> Runner:
        """A runtime may keep in the folder `cache` what makes its next load quicker."""
        require_threads(threads)
        runtime, threads = load_runtime(self.manifest.runtime), threads or this_host().cores
        if cache is None:
            return runtime.open(self.folder, self.manifest, threads)
        return runtime.open_cached(self.folder, self.manifest, threads, cache)

    def predictor(
        self, score_threshold: float, threads: int | None, cache: Path | None = None
    ) -> Predictor:
        require_threshold(score_threshold)
        return Predictor(self.load(threads, cache), self.manifest.model, score_threshold)


def open_engine(
    engine: PathLike, *, score_threshold: float = SHOWING_THRESHOLD, threads: int | None = None
) -> Predictor:
    """A callable from an RGB array to its detections, for use in your own program."""
    return Engine.read(engine).predictor(score_threshold, threads)


def _rebuild(problem: str, manifest: EngineManifest, folder: Path) -> InputError:
    words = [_source_of(manifest, folder), "--runtime", manifest.runtime]
    words += ["--precision", manifest.precision]
    if manifest.model.batch > 1:
        words += ["--batch", str(manifest.model.batch)]
    if manifest.calibrated_on is not None:
        words += ["--data", "DATA"]
    command = shlex.join(["edgedet", "build-engine", *words, "--out", str(folder)])
    return InputError(f"{problem} Rebuild it where it will run: {command}")


def _source_of(manifest: EngineManifest, folder: Path) -> str:
    """Its path, if it is in the current folder or the engine's study."""
    name = manifest.source or "MODEL"
    for path in (Path(name), folder.parent.parent / "models" / name):
        if path.is_file() and sha256(path) == manifest.source_sha256:
            return str(path)
    return f"PATH/TO/{name}"


def require_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise InputError(f"Cannot run on {threads} threads. Give 1 to {MOST_THREADS}.")
