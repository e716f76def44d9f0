"""A study's steps from models to scored engines, and the rows that fail on the way."""

import gc
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from edgedet.datasets.dataset import Dataset
from edgedet.deploy.build import build_engine
from edgedet.deploy.choose import Target, takes_checkpoints
from edgedet.deploy.engine import Engine
from edgedet.errors import EdgedetError, InputError, gist
from edgedet.measure.bench import Bench, Entry
from edgedet.measure.record import Profile
from edgedet.progress import Progress, prefixed, silent
from edgedet.records import Record
from edgedet.storage import sha256

MODELS, ENGINES, DIVERGED = "models", "engines", "diverged"

_LEADING_FOLDERS = re.compile(r"""(?<![^\s'"(=])(/|[A-Z]:\\)[^,:;'"()]*(?=[/\\])""")


class Failure(Record):
    row: str
    reason: str

    def __str__(self) -> str:
        """For the page, which gets passed on, and so keeps only the end of an absolute path."""
        return f"{self.row} failed: {_LEADING_FOLDERS.sub('…', self.reason)}"


@dataclass(frozen=True)
class Model:
    """One detector, in the forms that there are of it."""

    checkpoint: Path | None = None
    onnx: Path | None = None
    notes: Sequence[str] = ()
    name: str | None = None  # of a given file, or of a design whatever its seed
    screening: bool = False

    def file_for(self, runtime: str) -> Path | None:
        return self.checkpoint if takes_checkpoints(runtime) else self.onnx


@dataclass
class Made:
    """What came of a study's designs."""

    models: dict[str, Model] = field(default_factory=dict)
    ruled_out: list[Entry] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    clock: str | None = None

    @property
    def notes(self) -> list[str]:
        reused = f"An earlier study had trained these in just this way: {', '.join(self.reused)}."
        return [reused] * bool(self.reused)


@dataclass
class Work:
    """Models are keyed by a label that is safe in a file's name."""

    folder: Path
    scratch: Path
    targets: Sequence[Target]
    varied: Sequence[str]  # the fields of the recipes that name rows; with none, labels do
    dataset: Dataset | None
    bench: Bench
    max_drop: float
    workspace_mib: int | None
    progress: Progress
    failures: list[Failure] = field(default_factory=list)

    def apart(self) -> "Work":
        """With no data, and nothing to tell this one."""
        bench = replace(self.bench, split=None)
        return replace(self, dataset=None, bench=bench, progress=silent, failures=[])

    def engine_folder(self, name: str) -> Path:
        return self.folder / ENGINES / name

    def build_all(self, models: Mapping[str, Model]) -> list[Entry]:
        entries = []
        for (label, model), (runtime, precision) in product(models.items(), self.targets):
            name, file = f"{label}-{runtime}-{precision}", model.file_for(runtime)
            if file is None:
                continue
            with self.attempt(name) as progress:
                engine = self._engine(file, runtime, precision, self.engine_folder(name), progress)
                entry = self.bench.enter(engine, progress)
                entries.append(
                    replace(
                        entry,
                        notes=[*model.notes, *entry.notes],
                        varied=self.varied,
                        label=None if self.varied else model.name or label,
                        screening=model.screening,
                    )
                )
        return entries

    def time(self, entries: Sequence[Entry]) -> list[Profile]:
        return self.bench.time(entries, self.progress, self.attempt) if entries else []

    @contextmanager
    def attempt(self, *rows: str, fatal: tuple[type[Exception], ...] = ()) -> Iterator[Progress]:
        """Whatever goes wrong with some rows, the others are worth finishing."""
        try:
            yield prefixed(self.progress, rows[0])
        except OSError:  # A full disk would fail them all, and the study can go on later.
            raise
        except fatal:
            raise
        except Exception as error:
            is_ours = isinstance(error, EdgedetError)
            reason = str(error) if is_ours else f"{type(error).__name__}: {gist(error)}."
            self.failures += [Failure(row=row, reason=reason) for row in rows]
        finally:
            gc.collect()  # Models sit in reference cycles, and would pile up row by row.

    def _engine(
        self, file: Path, runtime: str, precision: str, folder: Path, progress: Progress
    ) -> Engine:
        with suppress(InputError):
            if (earlier := Engine.read(folder)).manifest.source_sha256 == sha256(file):
                return earlier
        shutil.rmtree(folder, ignore_errors=True)
        build_engine(
            file,
            runtime=runtime,
            precision=precision,
            data=None if precision == "fp32" else self.dataset,
            max_drop=self.max_drop,
            workspace_mib=self.workspace_mib,
            out=folder,
            progress=progress,
        )
        return Engine.read(folder)
