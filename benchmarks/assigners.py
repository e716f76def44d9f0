"""Each assigner's share of a training step of its preset.

    python benchmarks/assigners.py DATA [--boxes 150 500] [--steps 20]

It trains each for a few steps first, so that predictions are no longer those of random weights.
The crowded batches keep their images, and draw their boxes' sizes from the dataset's own.
"""

import argparse
from collections.abc import Iterator
from statistics import median
from time import perf_counter

import torch

from edgedet.boxes import sides
from edgedet.datasets.source import open_dataset
from edgedet.designs.compose import Request
from edgedet.models.detector import Detector
from edgedet.models.features import Predictions
from edgedet.training.assigners import Assigner, Assignment, Targets
from edgedet.training.batches import Batch
from edgedet.training.device import Device
from edgedet.training.learner import Learner
from edgedet.training.loop import Trainer
from edgedet.training.schedule import Schedule
from edgedet.training.team import Team

# SimOTA and TAL have no preset of their own, and go on OTA's network.
RUNS = [
    ("max-iou", "retinanet"),
    ("max-iou", "efficientdet-d0"),
    ("fcos", "fcos"),
    ("atss", "atss"),
    ("paa", "paa"),
    ("ota", "ota"),
    ("simota", "ota"),
    ("tal", "ota"),
    ("uniform", "yolof"),
]
TIMED_STEPS = 5


class Timed:
    def __init__(self, assigner: Assigner) -> None:
        self.assigner, self.seconds = assigner, 0.0

    def __call__(self, predictions: Predictions, targets: Targets) -> Assignment:
        start = perf_counter()
        assignment = self.assigner(predictions, targets)
        self.seconds = perf_counter() - start
        return assignment


def crowded(batches: Iterator[Batch], count: int) -> Iterator[Batch]:
    for images, targets in batches:
        drawn = torch.randint(int(targets.real.sum()), (len(images), count))
        sizes, labels = (
            each[targets.real][drawn] for each in (sides(targets.boxes), targets.labels)
        )
        corners = torch.rand_like(sizes) * (torch.tensor(images.shape[2:0:-1]) - sizes)
        yield images, Targets(torch.cat([corners, corners + sizes], -1), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--boxes", type=int, nargs="*", default=[150, 500])
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    dataset = open_dataset(arguments.data)

    headings = [dataset.name, *(f"{count} boxes" for count in arguments.boxes)]
    print(f"{'Assigner':9}{'Preset':16}{'Step ms':>8}", *(f"{each:>16}" for each in headings))
    for assigner, preset in RUNS:
        torch.manual_seed(0)
        recipe = Request.of({"preset": preset, "assigner": assigner}).design().recipe
        detector = Detector(recipe, len(dataset.classes), backbone_weights=True)
        learner = Learner(detector, recipe, len(dataset.classes), Device.named("cpu"))
        trainer = Trainer([learner], dataset.training(), Device.named("cpu"), Team())
        criterion = learner.objective.criterion
        timed = criterion.assigner = Timed(criterion.assigner)
        for step in range(arguments.steps):
            trainer.step(Schedule.of(recipe, images=1).rate(step))

        real, cells = trainer.batches, []
        for batches in (real, *(crowded(real, count) for count in arguments.boxes)):
            trainer.batches, samples = batches, []
            for _ in range(TIMED_STEPS):
                start = perf_counter()
                trainer.step(rate=0.0)
                samples.append((timed.seconds, perf_counter() - start))
            own, whole = (1000 * median(each) for each in zip(*samples, strict=True))
            cells += [f"{whole:7.0f}"] * (batches is real) + [f"{own:6.1f} ms {own / whole:6.1%}"]
        print(f"{assigner:9}{preset:16}", *cells, flush=True)


if __name__ == "__main__":
    main()
