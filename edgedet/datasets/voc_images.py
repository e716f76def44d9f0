"""Which image a Pascal VOC file describes."""

from collections import defaultdict

from edgedet.datasets.layout import IMAGE_FOLDERS, MASK_FOLDERS, split_of
from edgedet.datasets.tree import folded, name_of, parent, parts_of, stem
from edgedet.documents import BadFile
from edgedet.images import IMAGE_SUFFIXES

_SUFFIXES = (*IMAGE_SUFFIXES, ".xml")


class ImageIndex:
    def __init__(self, root: str, images: list[str], files: list[str]) -> None:
        self._root = root
        self._claims: dict[str, str] = {}
        self._pairs: dict[tuple[str, str], bool] = {}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._by_stem[folded(stem(image))].append(image)
        self.named_like = {file: self._named(stem(file), file) for file in files}

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self._by_stem

    def described_by(self, file: str, stated: str) -> str:
        """The image named like the file wins, since renaming both leaves <filename> stale."""
        images = self.named_like[file]
        if len(images) != 1:
            stated = "".join(parts_of(stated)[-1:])
            images = images or self._named(stated, file)
        if not images:
            raise BadFile(file, "No image is named like it. Restore that, or remove this file.")
        image = images[0] if len(images) == 1 else self._nearest(images, file, stated)
        if (other := self._claims.setdefault(image, file)) != file:
            raise BadFile(
                file,
                f"Both it and {other} describe {image}. Restore the missing image, or remove "
                "the file that is out of date.",
            )
        return image

    def _named(self, name: str, file: str) -> list[str]:
        images = self._by_stem.get(folded(stem_of(name)), [])
        return [each for each in images if self._may_pair(parent(each), parent(file))]

    def _may_pair(self, images: str, files: str) -> bool:
        """Not masks, nor the images of another split."""
        if (images, files) not in self._pairs:
            own_folders = set(images.lower().split("/")) - set(files.lower().split("/"))
            splits = {split_of(images, self._root), split_of(files, self._root)} - {None}
            self._pairs[images, files] = own_folders.isdisjoint(MASK_FOLDERS) and len(splits) < 2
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
