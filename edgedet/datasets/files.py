"""Images that a dataset keeps as files."""

from functools import partial
from pathlib import Path

from edgedet.datasets.dataset import Split, unlabelled_sample
from edgedet.errors import InputError
from edgedet.images import Image, find_images, read_image


def read_as_labelled(path: Path, width: int, height: int) -> Image:
    """The pixels that boxes were drawn on, going by the size that their annotation states."""
    image = read_image(path)
    if not (width and height) or image.shape[:2] == (height, width):
        return image
    unrotated = read_image(path, upright=False)
    if unrotated.shape[:2] == (height, width):
        return unrotated
    raise InputError(
        f"{path} is {image.shape[1]}×{image.shape[0]}, but was labelled at {width}×{height}, so "
        "its boxes would not fit. Restore the image, or export the labels again."
    )


def read_unlabelled(folder: Path) -> Split:
    samples = [
        unlabelled_sample(number, path.read_bytes, partial(read_image, path))
        for number, path in enumerate(find_images(folder))
    ]
    return Split(folder.resolve().name, "unlabelled", samples, [], [])
