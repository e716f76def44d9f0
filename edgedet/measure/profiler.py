"""`profile`: one engine's latency and accuracy."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pydantic import Field

from edgedet.datasets.dataset import Dataset, Split
from edgedet.datasets.source import Data, open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.errors import InputError
from edgedet.manifest import EngineManifest
from edgedet.measure.bench import Bench
from edgedet.measure.record import Profile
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
    save_detections: PathLike | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> SavedProfile:
    """Time an engine and, given `data`, score it at the same threshold on the same images."""
    opened = Engine.read(engine)
    manifest = opened.manifest
    scored, notes = None, []
    if data is not None:
        dataset = open_dataset(data)
        dataset.require_known_to(manifest.model.classes)
        scored = dataset.scoring(split, manifest.seen_images)
        scored.require_boxes()
        notes = list(_caveats(manifest, dataset, scored))
    elif split is not None:
        raise InputError("--split picks from a dataset. Give one with --data.")
    if save_detections is not None and (scored is None or manifest.model.trained_on is None):
        raise InputError("--save-detections needs a trained engine, and a dataset in --data.")
    if out and save_detections and Path(out).resolve() == Path(save_detections).resolve():
        raise InputError("--out and --save-detections name the same file. Give each its own.")

    bench = Bench(scored, score_threshold, threads)
    default = Path("profiles", f"{slug(opened.folder.resolve().name)}.json")
    with ExitStack() as results:
        draft = results.enter_context(new_file(out, default, opens_with(Profile.read)))
        detections = None
        if save_detections is not None:
            saved = new_file(save_detections, default, _is_coco_results)
            detections = results.enter_context(saved).path
        (measured,) = bench.time([bench.enter(opened, progress, notes, detections)], progress)
        measured.write(draft.path, home=draft.destination.parent)
    return SavedProfile(**dict(measured), file=draft.destination)


def _caveats(manifest: EngineManifest, dataset: Dataset, scored: Split) -> Iterator[str]:
    overlapping = dataset.fingerprints_within(scored)
    uses = {"trained": manifest.model.trained_on, "calibrated": manifest.calibrated_on}
    for verb, images in uses.items():
        if images is not None and images.fingerprint in overlapping:
            yield f"The engine was {verb} on images that are scored here, which flatters its mAP."
    if unscored := len(manifest.model.classes) - len(dataset.classes):
        yield f"{unscored} of the engine's classes are not in {dataset.name}, and are not scored."


def _is_coco_results(path: Path) -> bool:
    """Exactly what `coco_results` writes, since COCO's format has no room for our mark."""
    try:
        results = json.loads(path.read_bytes())
    except ValueError:
        return False
    keys = ["image_id", "category_id", "bbox", "score"]
    return isinstance(results, list) and all(
        isinstance(each, dict) and list(each) == keys for each in results
    )
