"""What the bootstrap adds to scoring a row.

    python benchmarks/bootstrap.py [DATA ENGINE]

With an engine, on its detections in DATA's validation images. Without, on made-up detections, a
hundred to an image, in sets as large as COCO's.
"""

import resource
import sys
import time

import numpy as np

from edgedet.accuracy import assess, detect_all, score
from edgedet.datasets.dataset import Sample, Split
from edgedet.datasets.source import open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.deploy.engine import Engine
from edgedet.postprocess import Detections
from edgedet.progress import silent

OBJECTS, DETECTIONS = 7, 100


def made_up(images: int, classes: int) -> tuple[Split, list[Detections]]:
    """Two detections lie near each object. Scores have 256 levels, as an INT8 engine's may."""
    rng, samples, found = np.random.default_rng(0), [], []
    for number in range(images):
        xywh, labels = rng.uniform(20, 300, (DETECTIONS, 4)), rng.integers(classes, size=DETECTIONS)
        samples.append(
            Sample(
                id=number,
                content=str(number).encode,
                read=list,  # never called
                xywh=xywh[:OBJECTS].copy(),
                labels=labels[:OBJECTS].copy(),
                areas=xywh[:OBJECTS, 2:].prod(axis=1),
                crowds=rng.random(OBJECTS) < 0.01,
            )
        )
        near = np.arange(2 * OBJECTS) % OBJECTS
        xywh[: len(near)] = xywh[near] * rng.normal(1, 0.05, (len(near), 4))
        labels[: len(near)] = labels[near]
        xywh[:, 2:] += xywh[:, :2]
        scores = np.sort(rng.integers(1, 256, DETECTIONS))[::-1] / 256
        found.append(Detections(xywh, scores, labels))
    names = list(map(str, range(classes)))
    return Split("made up", "val", samples, names, list(range(classes))), found


def measure(split: Split, found: list[Detections]) -> None:
    seconds = []
    for job in (score, assess):
        start = time.process_time()
        job(split, found)
        seconds.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(found)} images, {len(split.classes)} classes: {seconds[0]:.2f} CPU s to score, "
        f"{seconds[1]:.2f} with the draws; {peak:.0f} MiB at the peak so far"
    )


def main(data: str | None = None, engine: str = "") -> None:
    if data is None:
        for classes in (1, 80, 1000):
            measure(*made_up(5000, classes))
    else:
        split = open_dataset(data).validation()
        with Engine.read(engine).predictor(SCORING_THRESHOLD, None) as predictor:
            measure(split, detect_all(predictor, split, silent))


if __name__ == "__main__":
    main(*sys.argv[1:])
