"""Profiles with chosen figures, to test what is decided from them."""

from pathlib import Path

import numpy as np

from edgedet.accuracy import AccuracyDetail
from edgedet.measure.record import Latency, Percentiles, Profile, rounds_of
from tests.support import ROOT

BASE = Profile.read(ROOT / "tests/samples/aquarium-profile.json")
# Resampling moves every row alike by this, and each row by its own `noise`.
SHARED_NOISE = np.random.default_rng(0).normal(0, 0.02, 200)


def changed(record, **changes):
    """A copy. A name such as `host__cpu` reaches into its parts."""
    for path, value in changes.items():
        name, _, rest = path.partition("__")
        inner = changed(getattr(record, name), **{rest: value}) if rest else value
        record = record.model_copy(update={name: inner})
    return record


def row(neck, map_, ms, precision="fp32", *, tail=None, noise=0.002, seed=0, size=320, **changes):
    """Its median is `ms`, and its p99 `tail`. With no mAP it is untrained."""
    name = f"{neck}-{size}-{precision}-{seed}"
    rng = np.random.default_rng(list(name.encode()))
    calls = np.full((5, 40), float(ms)) * np.array([[0.99], [1], [1], [1], [1.01]])
    calls[:, 0] = 1.2 * ms if tail is None else tail
    shares = {"preprocess": 0.1, "engine": 0.7, "postprocess": 0.2} if map_ else {"engine": 1}
    timings = {stage: (calls * share).tolist() for stage, share in shares.items()}
    stages = [*timings, "total"] if map_ else timings
    latency = {each: Percentiles.of(np.concatenate(rounds_of(timings, each))) for each in stages}
    made = changed(
        BASE,
        engine=Path(name),
        neck=neck,
        precision=precision,
        latency_ms=Latency(**latency),
        timings_ms=timings,
        protocol__images__hashes="abc",
        manifest__source_sha256=f"{neck}-{size}-{seed}",
        manifest__model__trained_on__hashes="def",
        manifest__model__recipe=changed(BASE.manifest.model.recipe, neck=neck, seed=seed),
        manifest__model__recipe__size=(size, size),
        manifest__model__preprocessing__size=(size, size),
    )
    if map_ is None:
        return changed(made, accuracy=None, manifest__model__trained_on=None, **changes)
    detail = AccuracyDetail(
        truth="same",
        classes={"fish": {"objects": 9, "ap": map_}},
        draws=(map_ + SHARED_NOISE + rng.normal(0, noise, len(SHARED_NOISE))).tolist(),
        examples={},
    )
    return changed(made, accuracy__map=map_, accuracy_detail=detail, **changes)


def saved(rows, folder="profiles"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, each in enumerate(rows):
        each.write(Path(folder, f"{number}.json"))
    return Path(folder)
