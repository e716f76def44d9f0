"""What Ultralytics needs on the disk and in its environment."""

import json
import shutil
from pathlib import Path

import cv2
import matplotlib
import numpy as np

from edgedet.datasets.dataset import Split


def offline_settings(folder: Path) -> dict[str, str]:
    """Environment variables under which it downloads, installs and reports nothing."""
    (folder / "Ultralytics").mkdir(parents=True, exist_ok=True)
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    shutil.copy(font, folder / "Ultralytics" / "Arial.ttf")
    return {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "YOLO_CONFIG_DIR": str(folder),
        "NNCF_CI": "1",
    }


def write_dataset(root: Path, train: Split, val: Split) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    for name, split in (("train", train), ("val", val)):
        for kind in ("images", "labels"):
            (root / name / kind).mkdir(parents=True)
        for number, sample in enumerate(split.samples):
            image, (corners, labels) = sample.read(), sample.training_targets()
            cv2.imwrite(str(root / name / "images" / f"{number}.jpg"), image[..., ::-1])
            start, end = np.hsplit(corners / (image.shape[1::-1] * 2), 2)
            rows = np.column_stack([labels, (start + end) / 2, end - start])
            np.savetxt(root / name / "labels" / f"{number}.txt", rows, "%g")
    described = {"path": str(root), "train": "train/images", "val": "val/images"}
    (root / "data.yaml").write_text(json.dumps(described | {"names": train.classes}))
    return root / "data.yaml"
