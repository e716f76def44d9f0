"""Finding and decoding images. In memory, an image is uint8 RGB [H, W, 3]."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np
import PIL.Image
from numpy.typing import DTypeLike, NDArray
from PIL.ExifTags import Base
from PIL.Image import Transpose

from edgedet.documents import BadFile
from edgedet.errors import InputError
from edgedet.storage import UNFINISHED, PathLike

Image = NDArray[np.uint8]
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MOST_PIXELS = 175_000_000  # just under where Pillow itself refuses
Skip = Callable[[Path], bool]

# A file's content decides its format, and Pillow hands some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


class DeviceImage(Protocol):
    """An image in a GPU's memory, such as pycuda's, CuPy's or torch's."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


AnyImage = Image | DeviceImage


def is_on_gpu(image: object) -> TypeGuard[DeviceImage]:
    return hasattr(image, "__cuda_array_interface__")


def require_rgb(shape: tuple[int, ...], dtype: DTypeLike) -> None:
    if tuple(shape[2:]) != (3,) or 0 in shape or np.dtype(dtype) != np.uint8:
        raise InputError(
            "An image must be a uint8 RGB array of shape [H, W, 3]. "
            f"This one is {np.dtype(dtype)} {list(shape)}."
        )


def _nothing(folder: Path) -> bool:
    return False


def walk(folder: Path, skip: Skip = _nothing) -> Iterator[tuple[Path, list[str]]]:
    """Each folder and its files' names, but not hidden ones such as macOS's `._a.jpg`."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name
            for name in sorted(folders)
            if not (name.startswith(".") or name.endswith(UNFINISHED) or skip(here / name))
            and not _leads_back(here / name)
        ]
        yield here, sorted(name for name in files if not name.startswith("."))


def _leads_back(folder: Path) -> bool:
    """A link to a folder on the way here would never end."""
    return folder.is_symlink() and any(
        each.resolve().is_relative_to(folder.resolve()) for each in folder.parents
    )


def find_images(folder: Path, skip: Skip = _nothing) -> list[Path]:
    paths = sorted(
        here / name
        for here, names in walk(folder, skip)
        for name in names
        if name.lower().endswith(IMAGE_SUFFIXES)
    )
    if not paths:
        raise InputError(
            f"{folder} holds no images. Give a folder with {', '.join(IMAGE_SUFFIXES)} files."
        )
    return paths


class Header(NamedTuple):
    stored: tuple[int, int]  # width and height
    orientation: int  # EXIF's, from 1 to 8

    @property
    def upright(self) -> tuple[int, int]:
        return self.stored[::-1] if self.orientation > 4 else self.stored

    def is_upright_at(self, labelled: tuple[int, int], file: PathLike) -> bool:
        """Whether boxes were drawn on the upright image, going by the size stated, if not 0×0."""
        if 0 in labelled or labelled == self.upright:
            return True
        if labelled == self.stored:
            return False
        raise BadFile(
            str(file),
            "It is {}×{}, but was labelled at {}×{}, so its boxes would not fit. "
            "Restore the image, or export the labels again.".format(*self.upright, *labelled),
        )


def read_header(file: PathLike) -> Header:
    with _opened(file) as (_, header):
        return header


def read_image(file: PathLike, labelled: tuple[int, int] = (0, 0)) -> Image:
    """Decode a file. It is turned as its EXIF says, unless it was `labelled` at the other size."""
    with _opened(file) as (image, header):
        if header.is_upright_at(labelled, file) and header.orientation in _TURNS:
            image = image.transpose(_TURNS[header.orientation])
        if image.mode.startswith("I;16"):  # which Pillow would clip, not scale
            image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image.info.pop("transparency", None)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _opened(file: PathLike) -> Iterator[tuple[PIL.Image.Image, Header]]:
    try:
        with PIL.Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise PIL.Image.DecompressionBombError
            if image.mode in ("I", "F"):
                raise BadFile(str(file), "Its pixels have no set range. Save it in 8 or 16 bits.")
            yield image, Header(image.size, _orientation(image))
    except PIL.Image.DecompressionBombError as error:
        message = f"It has over {MOST_PIXELS:,} pixels. Scale it down, or cut it into tiles."
        raise BadFile(str(file), message) from error
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = getattr(error, "strerror", None)
        state = f"cannot be read ({cause})" if cause else "is cut off or not an image"
        raise BadFile(str(file), f"It {state}. Replace or remove it.") from error


def _orientation(image: PIL.Image.Image) -> int:
    """Not by `getexif`, which decodes a whole PNG. Pillow turns a TIFF itself."""
    if "exif" in image.info:
        with suppress(Exception):  # viewers show an image with damaged EXIF as it is stored
            exif = PIL.Image.Exif()
            exif.load(image.info["exif"])
            if exif.get(Base.Orientation) in _TURNS:
                return int(exif[Base.Orientation])
    return 1
