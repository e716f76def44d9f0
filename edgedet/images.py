"""Finding and decoding images. In memory, an image is uint8 RGB [H, W, 3]."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgedet.errors import InputError

Image = NDArray[np.uint8]
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def find_images(folder: Path) -> list[Path]:
    """The images in and below a folder, but not hidden ones such as macOS's `._a.jpg`."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not paths:
        raise InputError(
            f"{folder} holds no images. Give a folder with {', '.join(IMAGE_SUFFIXES)} files."
        )
    return paths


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
