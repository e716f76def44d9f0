"""Training steps on the CPU, against YOLO26n's, at one input size and batch."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

import torch

import edgedet
from benchmarks.peers.field import PEER_SIZE, Field
from benchmarks.peers.race import Race
from benchmarks.peers.yolo_files import write_dataset
from edgedet.datasets.dataset import Dataset
from edgedet.defaults import BATCH, CROP
from edgedet.recipe import Recipe
from edgedet.training.crops import view_size
from edgedet.training.device import Device

ROUNDS = 5
# The peer's optimiser steps once in eight batches.
TIMED_STEPS = 8
EPOCH_STEPS = 12


def images_per_second(field: Field) -> Iterator[str]:
    """Both have every image in memory: the peer before it starts, and we after an epoch."""
    whole = field.dataset
    train, val = whole.training().spread(EPOCH_STEPS * BATCH), whole.validation().spread(BATCH)
    dataset = Dataset(whole.name, whole.classes, {"train": train, "val": val})

    def ours(crop: float) -> float:
        ends = []
        edgedet.train(
            dataset,
            size=PEER_SIZE,
            crop=crop,
            steps=EPOCH_STEPS + TIMED_STEPS,
            device="cpu",
            out=field.work / "steps.safetensors",
            progress=lambda task, done, detail="": (
                task == "Training" and ends.append(perf_counter())
            ),
        )
        # The last step also saves.
        return (ends[-2] - ends[-2 - TIMED_STEPS]) / TIMED_STEPS

    peer = partial(
        field.yolo.call,
        "seconds_per_batch",
        data=write_dataset(field.work / "few", train, val),
        **{"size": PEER_SIZE, "batch": BATCH, "warm": 3, "timed": TIMED_STEPS},
    )
    amp = False
    if Device.named("cpu").dtype == torch.bfloat16:
        amp = min((False, "bf16"), key=lambda each: peer(amp=each))
    for crop in (CROP, 1):
        race = Race.run(partial(ours, crop), partial(peer, amp=amp), ROUNDS)
        view = "{}×{}".format(*view_size(Recipe.of(size=PEER_SIZE, crop=crop), train))
        title = f"Training for {PEER_SIZE} px on {view} views, against YOLO26n in {amp or 'fp32'}"
        yield race.line(title, lambda seconds: f"{BATCH / seconds:.1f} images/s")
