"""Which image a Pascal VOC file describes."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

from edgedet.datasets.layout import IMAGE_FOLDERS, split_of
from edgedet.errors import InputError
from edgedet.images import IMAGE_SUFFIXES, find_images

# Masks are pictures too, and have their photos' names.
_MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks", "mask", "trimaps"}


class ImageIndex:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._claims: dict[Path, Path] = {}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in find_images(root):
            self._by_stem[image.stem].append(image)

    def __contains__(self, stem: object) -> bool:
        return stem in self._by_stem

    def described_by(self, file: Path, stated: str) -> Path:
        """The image named like the file wins, since renaming both leaves <filename> stale."""
        stated = PureWindowsPath(stated).name
        images = self._named(stem_of(file.stem), file) or self._named(stem_of(stated), file)
        if not images:
            raise InputError(
                f"No image in {self._root} is named like {file}. Restore it, or remove that file."
            )
        image = images[0] if len(images) == 1 else self._nearest(images, file, stated)
        if (other := self._claims.setdefault(image, file)) != file:
            raise InputError(
                f"Both {other} and {file} describe {image}. Restore the missing image, or remove "
                "the file that is out of date."
            )
        return image

    def _named(self, stem: str, file: Path) -> list[Path]:
        """Leaving out masks, and the images of another split."""

        def may_be_its(image: Path) -> bool:
            own_folders = {name.lower() for name in set(image.parts) - set(file.parts)}
            splits = {self._split(image), self._split(file)} - {None}
            return own_folders.isdisjoint(_MASK_FOLDERS) and len(splits) < 2

        return list(filter(may_be_its, self._by_stem.get(stem, [])))

    def _nearest(self, images: list[Path], file: Path, stated: str) -> Path:
        def nearness(image: Path) -> tuple[int, ...]:
            return (
                image.parent == file.parent,
                image.name == stated,
                not set(image.relative_to(self._root).parts).isdisjoint(IMAGE_FOLDERS),
                self._split(image) == self._split(file),
                len(set(image.parent.parts) & set(file.parent.parts)),
            )

        *_, second, first = sorted(images, key=nearness)
        if nearness(first) == nearness(second):
            raise InputError(
                f"{file} could describe {second} or {first}. Put it beside its own image."
            )
        return first

    def _split(self, file: Path) -> str | None:
        return split_of(file.parent, self._root)


def stem_of(name: str) -> str:
    """Names hold dots of their own, so only a known suffix comes off."""
    return name.rpartition(".")[0] if name.lower().endswith((*IMAGE_SUFFIXES, ".xml")) else name
