"""Opening an engine folder."""

from dataclasses import dataclass
from pathlib import Path

from edgedet.defaults import SHOWING_THRESHOLD
from edgedet.deploy.choose import load_runtime
from edgedet.errors import InputError
from edgedet.host import this_host
from edgedet.manifest import ENGINE_INDEX, EngineManifest
from edgedet.predictor import Predictor, Runner
from edgedet.storage import PathLike, sha256

MOST_THREADS = 1024


@dataclass(frozen=True)
class Engine:
    """An engine on disk that is whole, and that this machine can run."""

    folder: Path
    manifest: EngineManifest

    @classmethod
    def read(cls, path: PathLike) -> "Engine":
        folder = Path(path)
        if not (folder / ENGINE_INDEX).is_file():
            raise InputError(f"There is no engine at {folder}. {EngineManifest.remedy}")
        manifest = EngineManifest.read(folder / ENGINE_INDEX)
        for name, digest in manifest.files.items():
            if not (folder / name).is_file() or sha256(folder / name) != digest:
                raise InputError(
                    f"{folder / name} is missing, cut off or changed. "
                    "Build the engine again with `edgedet build-engine`."
                )
        runtime = load_runtime(manifest.runtime)
        runtime.require_run()
        bits = manifest.int8_weight_bits
        if bits is not None and bits > runtime.int8_layout.weight_bits:
            raise InputError(
                f"{folder} was built for a CPU with VNNI, and its sums would overflow on this one. "
                "Build it again here with `edgedet build-engine`."
            )
        return cls(folder, manifest)

    def load(self, threads: int | None) -> Runner:
        require_threads(threads)
        runtime = load_runtime(self.manifest.runtime)
        return runtime.open(self.folder, self.manifest, threads or this_host().cores)

    def predictor(self, score_threshold: float, threads: int | None) -> Predictor:
        return Predictor(self.load(threads), self.manifest.model, score_threshold)


def open_engine(
    engine: PathLike, *, score_threshold: float = SHOWING_THRESHOLD, threads: int | None = None
) -> Predictor:
    """A callable from an RGB array to its detections, for use in your own program."""
    return Engine.read(engine).predictor(score_threshold, threads)


def require_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise InputError(f"Cannot run on {threads} threads. Give 1 to {MOST_THREADS}.")
