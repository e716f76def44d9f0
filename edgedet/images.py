"""Finding and decoding images. In memory, an image is uint8 RGB [H, W, 3]."""

import os
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.errors import InputError

Image = NDArray[np.uint8]
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def find_images(folder: Path, skip_folders_with: str | None = None) -> list[Path]:
    """The images in and below a folder, but not hidden ones such as macOS's `._a.jpg`."""
    paths = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and not (skip_folders_with and Path(parent, name, skip_folders_with).exists())
        ]
        paths += [
            Path(parent, name)
            for name in files
            if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")
        ]
    if not paths:
        raise InputError(
            f"{folder} holds no images. Give a folder with {', '.join(IMAGE_SUFFIXES)} files."
        )
    return sorted(paths)


def read_image(path: Path, upright: bool = True) -> Image:
    """Decode a file; `upright` applies its EXIF rotation."""
    flags = cv2.IMREAD_COLOR_RGB | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        # Unlike imread, imdecode refuses a cut-off JPEG instead of filling it with grey.
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is cut off or not an image. Replace or remove it.")
    return np.asarray(image, np.uint8)
