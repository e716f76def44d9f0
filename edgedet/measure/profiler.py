"""`profile`: one engine's latency and accuracy."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from edgedet.accuracy import is_saved_results
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.errors import InputError
from edgedet.measure.bench import Bench
from edgedet.measure.record import Profile
from edgedet.measure.sustained import Plan
from edgedet.progress import Progress, silent
from edgedet.storage import PathLike, new_file, opens_with, slug


class SavedProfile(Profile):
    """A profile, and where it was saved."""

    file: Path = Field(exclude=True)


def profile(
    engine: PathLike,
    *,
    data: Data | None = None,
    split: str | None = None,
    score_threshold: float = SCORING_THRESHOLD,
    threads: int | None = None,
    fps: float | None = None,
    seconds: float | None = None,
    save_detections: PathLike | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> SavedProfile:
    """Time an engine and, given `data`, score it at the same threshold on the same images.

    `fps` adds a run at a camera's pace, and `seconds` a long run, or the length of the paced one.
    """
    plan = Plan.of(fps, seconds)
    opened = Engine.read(engine)
    manifest = opened.manifest
    scored, notes = None, []
    if data is not None:
        dataset = open_dataset(data)
        dataset.require_known_to(manifest.model.classes)
        scored = dataset.scoring(split, manifest.seen_images)
        scored.require_boxes()
        notes = dataset.notes
    elif split is not None:
        raise InputError("--split picks from a dataset. Give one with --data.")
    if save_detections is not None and (scored is None or not manifest.model.is_trained):
        raise InputError("--save-detections needs a trained engine, and a dataset in --data.")
    if out and save_detections and Path(out).resolve() == Path(save_detections).resolve():
        raise InputError("--out and --save-detections name the same file. Give each its own.")

    bench = Bench(scored, score_threshold, threads)
    default = Path("profiles", f"{slug(opened.folder.resolve().name)}.json")
    with ExitStack() as results:
        draft = results.enter_context(new_file(out, default, opens_with(Profile.read)))
        detections = None
        if save_detections is not None:
            saved = new_file(save_detections, default, is_saved_results)
            detections = results.enter_context(saved).path
        entry = bench.enter(opened, progress, detections)
        (measured,) = bench.time([replace(entry, notes=[*entry.notes, *notes])], progress)
        if plan is not None:
            measured = bench.sustain(opened, measured, plan, progress)
        measured.write(draft.path, home=draft.destination.parent)
    return SavedProfile(**dict(measured), file=draft.destination)
