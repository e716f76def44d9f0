"""Time each command on made-up datasets that differ from a plain one in one way each.

    python benchmarks/scaling.py [--through cli|python] [--only plain,crowded]

A command that grows faster than its work stands out against the first row. Through the command
line, times include starting Python, and the last column is the most memory that a command took.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

import edgedet

WIDTH, HEIGHT = 320, 240
TRAINING = {"size": 160, "steps": 20}


@dataclass(frozen=True)
class Case:
    images: int = 300
    classes: int = 10
    boxes: int = 8  # in each image that has any
    share_with_boxes: float = 1.0
    batch: int = 1  # the engine's


CASES = {
    "plain": Case(),
    "one-class": Case(classes=1),
    "1000-classes": Case(classes=1000),
    "mostly-empty": Case(share_with_boxes=0.05),
    "crowded": Case(boxes=500),
    "batch-16": Case(batch=16),
    "ten-times": Case(images=3000),
}


def write_split(case: Case, folder: Path, count: int, seed: int) -> None:
    """Rectangles on noise, whose colours are their classes."""
    folder.mkdir(parents=True)
    rng, images, annotations = np.random.default_rng(seed), [], []
    colours = np.random.default_rng(0).integers(256, size=(case.classes, 3)).tolist()
    for index in range(count):
        image = rng.integers(96, 128, (HEIGHT, WIDTH, 3), np.uint8)
        for _ in range(case.boxes if index < case.share_with_boxes * count else 0):
            sides = (rng.uniform(0.3, 1, 2) * HEIGHT / case.boxes**0.5).astype(int)
            box = [*rng.integers((WIDTH, HEIGHT) - sides).tolist(), *sides.tolist()]
            label = int(rng.integers(case.classes))
            cv2.rectangle(image, box, colours[label], cv2.FILLED)
            annotations.append(
                {"id": len(annotations), "image_id": index, "category_id": label, "bbox": box}
            )
        cv2.imwrite(folder / f"{index}.jpg", image)
        images.append({"id": index, "file_name": f"{index}.jpg", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": each, "name": f"class {each}"} for each in range(case.classes)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "_annotations.coco.json").write_text(json.dumps(content))


def commands(case: Case, work: Path) -> Iterator[tuple[str, list[Path], dict[str, object]]]:
    data, checkpoint, onnx = work / "data", work / "model.safetensors", work / "model.onnx"
    engine, profile = work / "engine", work / "profile.json"
    yield "data", [data], {}
    yield "train", [data], {**TRAINING, "out": checkpoint}
    yield "export", [checkpoint], {"batch": case.batch, "out": onnx}
    yield "build-engine", [onnx], {"precision": "int8", "data": data, "out": engine}
    yield "profile", [engine], {"data": data, "out": profile}
    yield "predict", [engine, data / "valid"], {"out": work / "drawn"}
    yield "report", [profile], {"out": work / "page.html"}


def through_python(command: str, arguments: list[Path], options: dict[str, object]) -> None:
    getattr(edgedet, command.replace("-", "_"))(*arguments, **options)


def through_cli(command: str, arguments: list[Path], options: dict[str, object]) -> int:
    """Its peak memory, in MiB."""
    flags = [f"--{name}={value}" for name, value in options.items()]
    words = [sys.executable, "-m", "edgedet", command, *arguments, *flags, "--json"]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--through", choices=["cli", "python"], default="cli")
    parser.add_argument("--only", default=",".join(CASES), help=", ".join(CASES))
    arguments = parser.parse_args()
    run = through_cli if arguments.through == "cli" else through_python
    print(f"{'seconds':14}", *(f"{name:>12}" for name, *_ in commands(Case(), Path())))
    for name in arguments.only.split(","):
        case, seconds, peaks = CASES[name], [], []
        with tempfile.TemporaryDirectory() as folder:
            write_split(case, Path(folder, "data", "train"), case.images * 4 // 5, seed=1)
            write_split(case, Path(folder, "data", "valid"), case.images // 5, seed=2)
            for call in commands(case, Path(folder)):
                start = perf_counter()
                peaks.append(run(*call))
                seconds.append(perf_counter() - start)
        peak = f"{max(peaks):,} MiB" if any(peaks) else ""
        print(f"{name:14}", *(f"{each:12.1f}" for each in seconds), peak, flush=True)


if __name__ == "__main__":
    main()
