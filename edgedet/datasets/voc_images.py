"""Which image a Pascal VOC file describes."""

from collections import defaultdict
from contextlib import suppress

from edgedet.datasets.layout import (
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    MAYBE_MASK_FOLDERS,
    among_masks,
    split_of,
)
from edgedet.datasets.tree import folded, name_of, parent, parts_of, stem
from edgedet.documents import BadFile
from edgedet.images import IMAGE_SUFFIXES

_SUFFIXES = (*IMAGE_SUFFIXES, ".xml")
_PHOTOS, _MAYBE_MASKS, _UNFIT = range(3)  # masks and the images of another split are unfit


class ImageIndex:
    def __init__(self, root: str, images: list[str], files: list[str]) -> None:
        self._root = root
        self._claims: dict[str, str] = {}
        self._pairs: dict[tuple[str, str], int] = {}
        self._masks: set[tuple[str, str]] = set()  # folders of them, each with one of files
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._by_stem[folded(stem(image))].append(image)
        self.named_like = {
            file: self._named(stem(file), file) or self._named(stem_of(stem(file)), file)
            for file in files
        }

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self._by_stem

    def described_by(self, file: str, stated: str) -> str:
        """The image named like the file wins, since renaming both leaves <filename> stale."""
        images = self.named_like[file]
        if len(images) != 1:
            stated = "".join(parts_of(stated)[-1:])
            images = images or self._named(stem_of(stated), file)
        if not images:
            raise BadFile(file, "No image is named like it. Restore that, or remove this file.")
        image = images[0] if len(images) == 1 else self._nearest(images, file, stated)
        if self._masks and (parent(image), parent(file)) in self._masks:
            raise BadFile(file, among_masks(image))
        if (other := self._claims.setdefault(image, file)) != file:
            raise BadFile(
                file,
                f"Both it and {other} describe {image}. Restore the missing image, or remove "
                "the file that is out of date.",
            )
        return image

    def likeliest(self, file: str) -> str | None:
        """The image named like a file that may not be in use, if one stands out."""
        with suppress(BadFile):
            images = self.named_like[file]
            return self._nearest(images, file, "") if len(images) > 1 else next(iter(images), None)
        return None

    def _named(self, name: str, file: str) -> list[str]:
        images, home = self._by_stem.get(folded(name), []), parent(file)
        photos = [each for each in images if self._fit(parent(each), home) == _PHOTOS]
        if len(photos) == len(images):
            return photos
        doubtful = [each for each in images if self._fit(parent(each), home) == _MAYBE_MASKS]
        if photos:
            self._masks.update((parent(each), home) for each in doubtful)
        return photos or doubtful

    def _fit(self, images: str, files: str) -> int:
        """What a folder of images is to a folder of XML files."""
        if (images, files) not in self._pairs:
            own_folders = set(images.lower().split("/")) - set(files.lower().split("/"))
            splits = {split_of(images, self._root), split_of(files, self._root)} - {None}
            fit = _MAYBE_MASKS if own_folders & MAYBE_MASK_FOLDERS else _PHOTOS
            self._pairs[images, files] = (
                _UNFIT if own_folders & MASK_FOLDERS or len(splits) > 1 else fit
            )
        return self._pairs[images, files]

    def _nearest(self, images: list[str], file: str, stated: str) -> str:
        home = parent(file)

        def nearness(image: str) -> tuple[int, ...]:
            folder = parent(image)
            return (
                stem(image) == stem(file),
                folder == home,
                name_of(image) == stated,
                not set(folder.removeprefix(self._root).split("/")).isdisjoint(IMAGE_FOLDERS),
                split_of(folder, self._root) == split_of(home, self._root),
                len(set(folder.split("/")) & set(home.split("/"))),
            )

        *_, second, first = sorted(images, key=nearness)
        if nearness(first) == nearness(second):
            raise BadFile(file, f"It could describe {second} or {first}. Put it beside its own.")
        return first


def stem_of(name: str) -> str:
    """Names hold dots of their own, so only a known suffix comes off."""
    return name.rpartition(".")[0] if name.lower().endswith(_SUFFIXES) else name
