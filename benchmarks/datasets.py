"""How long a large dataset takes to open in each format, and how much memory.

    python benchmarks/datasets.py FOLDER

Writes the dataset into FOLDER, unless it is there already. Needs Linux, for /proc.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

WIDTH, HEIGHT, CLASSES, OUTLINE_POINTS = 640, 480, 80, 24
SOURCES = {"COCO": "coco", "COCO with outlines": "outlines", "Pascal VOC": "voc", "YOLO": "yolo"}
JOBS = {
    "open": ["-c", "import sys, edgedet.datasets.source as s; s.open_dataset(sys.argv[1])"],
    "edgedet data": ["-m", "edgedet", "data", "--json"],
}
VOC_OBJECT = """\t<object>
\t\t<name>class {}</name>
\t\t<pose>Unspecified</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>0</difficult>
\t\t<bndbox>
\t\t\t<xmin>{}</xmin>
\t\t\t<ymin>{}</ymin>
\t\t\t<xmax>{}</xmax>
\t\t\t<ymax>{}</ymax>
\t\t</bndbox>
\t</object>
"""


def write(root: Path, images: int, boxes: int) -> None:
    rng, blank = np.random.default_rng(0), BytesIO()
    Image.new("L", (WIDTH, HEIGHT)).save(blank, "JPEG", optimize=True)
    for split, share in (("train", 0.95), ("val", 0.05)):
        for folder in ("pictures", "voc/Annotations", "yolo/labels"):
            (root / folder / split).mkdir(parents=True)
        count = round(images * share)
        owners = np.sort(rng.integers(count, size=round(boxes * share)))
        rows = rng.integers([0, 0, 0, 4, 4], [CLASSES, 400, 240, 240, 240], (len(owners), 5))
        per_image = np.split(rows, np.searchsorted(owners, np.arange(1, count)))
        for number, own in enumerate(per_image):
            name = f"{split}/{split}_{number:06}"
            # A comment makes each file differ.
            comment = b"\xff\xfe" + (len(name) + 2).to_bytes(2, "big") + name.encode()
            content = blank.getvalue()
            (root / f"pictures/{name}.jpg").write_bytes(content[:2] + comment + content[2:])
            (root / f"voc/Annotations/{name}.xml").write_text(as_voc(own.tolist()))
            (root / f"yolo/labels/{name}.txt").write_text(as_yolo(own.tolist()))
        for folder in ("coco", "outlines"):
            (root / folder).mkdir(exist_ok=True)
            document = as_coco(split, count, owners.tolist(), rows.tolist(), folder == "outlines")
            (root / folder / f"{split}.json").write_text(json.dumps(document))
    for folder in SOURCES.values():
        (root / folder / "images").symlink_to(root / "pictures")
    names = [f"class {label}" for label in range(CLASSES)]
    (root / "yolo/data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {names}")


def as_voc(rows: list[list[int]]) -> str:
    objects = "".join(VOC_OBJECT.format(label, x, y, x + w, y + h) for label, x, y, w, h in rows)
    size = f"\t<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>1</depth></size>\n"
    return f"<annotation>\n{size}{objects}</annotation>\n"


def as_yolo(rows: list[list[int]]) -> str:
    return "".join(
        f"{label} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} "
        f"{w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
        for label, x, y, w, h in rows
    )


def as_coco(
    split: str, count: int, owners: list[int], rows: list[list[int]], has_outlines: bool
) -> dict[str, object]:
    points = np.random.default_rng(0).uniform(0, HEIGHT, 2 * OUTLINE_POINTS).round(2).tolist()
    return {
        "images": [
            {"id": n, "file_name": f"{split}_{n:06}.jpg", "width": WIDTH, "height": HEIGHT}
            for n in range(count)
        ],
        "annotations": [
            {
                "id": id_,
                "image_id": owner,
                "category_id": label,
                "segmentation": [points] if has_outlines else [],
                "bbox": list(map(float, box)),
                "area": float(box[2] * box[3]),
                "iscrowd": 0,
            }
            for id_, (owner, (label, *box)) in enumerate(zip(owners, rows, strict=True))
        ],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(CLASSES)],
    }


def resident_bytes(pid: int) -> int:
    """Of a process and all below it."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(each) for file in lists for each in file.read_text().split()]
        return pages * 4096 + sum(map(resident_bytes, children))
    return 0


def measure(arguments: list[str]) -> str:
    start, peak = os.times(), 0
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(0.02)
    assert process.returncode == 0
    _, _, user, system, elapsed = np.subtract(os.times(), start)
    return f"{elapsed:.1f} s ({user + system:.1f} s of CPU), {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=120_000)
    parser.add_argument("--boxes", type=int, default=900_000)
    arguments = parser.parse_args()
    root = arguments.folder.resolve()
    if not (root / "yolo/data.yaml").exists():
        write(root, arguments.images, arguments.boxes)
    print(f"| Format | {' | '.join(JOBS)} |\n|{'---|' * (len(JOBS) + 1)}")
    for name, folder in SOURCES.items():
        for parent, _, files in os.walk(root / folder, followlinks=True):
            for file in files:
                Path(parent, file).read_bytes()  # so that the disk is not what is timed
        cells = [measure([*job, str(root / folder)]) for job in JOBS.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
