"""Do imported Ultralytics exports give the detections that Ultralytics gives?

    python benchmarks/import_ultralytics.py FOLDER

Run it in an environment of its own, with edgedet and ultralytics, which is AGPL. It downloads
nothing: each model is built from its .yaml and trained briefly on `shapes`, and FOLDER keeps the
weights. Both sides start from the same non-square images, and resize them in their own way.
"""

import json
import os
import sys
from pathlib import Path

import cv2
from peers.yolo_files import offline_settings, write_dataset
from same_detections import compare

from edgedet.datasets import shapes

SIZE = (128, 192)  # height first
MINUTES = 1.5
THRESHOLD = 0.02
# Width, queries, points, heads and layers. Barely trained, the full one ranks queries by rounding.
SMALL_DECODER = [64, 30, 4, 4, 2]
EXPORTS = {
    "yolo11n": {
        "raw": {},
        "dynamic": {"dynamic": True, "simplify": False, "opset": 12},
        "nms": {"nms": True, "conf": THRESHOLD},
        "nms-agnostic": {"nms": True, "conf": THRESHOLD, "agnostic_nms": True, "iou": 0.5},
        "nms-dynamic": {"nms": True, "conf": THRESHOLD, "dynamic": True, "simplify": False},
        "nms-batch": {"nms": True, "conf": THRESHOLD, "batch": 2},
    },
    "yolo26n": {"raw": {}, "nms-free": {"nms": False}},
    "yolov8n-rtdetr": {"rt-detr": {}},
}


def main(folder: Path) -> bool:
    os.environ.update(offline_settings(folder / "settings"))
    from ultralytics import RTDETR, YOLO  # It reads those settings as it loads.

    sides = [(333, 200), (150, 301), (640, 361), (97, 61)] * 4
    images = list(map(cv2.resize, shapes.generate("val", len(sides)).images(), sides))
    results = []
    for name, exports in EXPORTS.items():
        kind, weights = RTDETR if "rtdetr" in name else YOLO, folder / name / "weights" / "last.pt"
        if not weights.exists():
            design = kind(f"{name}.yaml").model.yaml
            if kind is RTDETR:
                design["head"][-1][-1] += SMALL_DECODER
            (folder / f"{name}.yaml").write_text(json.dumps(design))
            kind(str(folder / f"{name}.yaml")).train(
                data=write_dataset(folder / "data", *[shapes.generate("train", 256)] * 2),
                **{"project": folder, "name": name, "exist_ok": True, "plots": False, "val": False},
                **{"time": MINUTES / 60, "imgsz": 128, "batch": 8, "nbs": 8, "warmup_epochs": 0},
                **{"device": "cpu", "workers": 0, "amp": False, "pretrained": False},
            )
        for form, options in exports.items():
            exported = kind(weights).export(format="onnx", imgsz=SIZE, **options)
            selection = {key: options[key] for key in options.keys() & {"iou", "agnostic_nms"}}
            if options.get("nms") is False:
                selection["nms"] = False
            found = kind(weights).predict(
                [image[..., ::-1].copy() for image in images],
                **{"imgsz": SIZE, "rect": False, "conf": THRESHOLD, **selection},
            )
            file = Path(exported).replace(folder / f"{name}-{form}.onnx")
            results.append(compare(file, images, [each.boxes.data for each in found], THRESHOLD))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve()))
