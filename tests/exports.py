"""One random dataset, written as each tool would, in any of the spellings that people have."""

import json
import unicodedata
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape

import numpy as np
import yaml
from PIL import Image

CLASSES = ["no", "010", "hot dog", "café", "R&D <1>", "men's", "a: b", "猫", "[red]", "train"]
STEMS = ["img", "a.b.jpg.rf", "my photo", "été", "IMG_7", "100%"]


class Picture(NamedTuple):
    name: str
    size: tuple[int, int]
    shade: int
    boxes: list[tuple[str, int, int, int, int]]  # class, x, y, width, height


class Export:
    def __init__(self, root, seed, splits=("train", "val")):
        self.root, self.rng = root, np.random.default_rng(seed)
        self.classes = self.rng.permutation(CLASSES)[:4].tolist()
        self.splits = {
            split: [self._picture(10 * at + n) for n in range(4)] for at, split in enumerate(splits)
        }
        self.folder = {"train": self.pick("train", "Train"), "val": self.pick("val", "valid")}
        self._encoding, self._newline = self.pick("utf-8", "utf-8-sig"), self.pick("\n", "\r\n")

    def _picture(self, number):
        size = self.rng.integers(20, 60, 2)
        boxes = []
        # The first two images use every class, and the third has no objects.
        for label in [[0, 1], [2, 3], [], self.rng.integers(4, size=3)][number % 10]:
            corner = self.rng.integers(0, size - 5)
            sides = self.rng.integers(2, size - corner + 1)
            boxes.append((self.classes[label], *corner.tolist(), *sides.tolist()))
        name = f"{self.pick(*STEMS)}{number}{self.pick('.png', '.PNG', '.bmp', '.jpg', '.JPEG')}"
        return Picture(name, tuple(size.tolist()), 10 * number + 5, boxes)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def expected(self):
        return {
            split: sorted((each.shade, each.size, sorted(each.boxes)) for each in pictures)
            for split, pictures in self.splits.items()
        }

    def write(self, file, text):
        (self.root / file).parent.mkdir(parents=True, exist_ok=True)
        text += self.pick("", "\n", "\n\n")
        (self.root / file).write_text(text, self._encoding, newline=self._newline)

    def image(self, folder, picture):
        # macOS decomposes accents.
        file = self.root / folder / unicodedata.normalize(self.pick("NFC", "NFD"), picture.name)
        file.parent.mkdir(parents=True, exist_ok=True)
        image, exif = Image.new("L", picture.size, picture.shade), Image.Exif()
        if file.suffix != ".bmp" and self.pick(False, True):
            image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
        image.save(file, exif=exif, quality=100)

    def elsewhere(self):
        """A way to write paths: as they are, or as from another folder or machine."""
        start = self.pick("", "./", "data/", "../", "/home/user/set/", "C:\\Users\\user\\set\\")
        return lambda path: start + (path.replace("/", "\\") if "\\" in start else path)

    def padded(self, name):
        return self.pick(name, f" {name} ", unicodedata.normalize("NFD", name))

    def coco(self, file, images, spell=None):
        for split, pictures in self.splits.items():
            folder, written = images.format(self.folder[split]), spell or self.elsewhere()
            as_id = self.pick(int, str, float)
            ids = (self.rng.permutation(4) * self.pick(1, 7) + self.pick(0, 1)).tolist()
            categories = [
                {"id": as_id(id_), "name": self.padded(name), "supercategory": "all"}
                for id_, name in zip(ids, self.classes, strict=True)
            ]
            document = {"images": [], "annotations": [], "categories": categories}
            categories += self.pick([], [{"id": 99, "name": "all", "supercategory": "none"}])
            for number, each in enumerate(pictures):
                self.image(folder, each)
                size = self.pick(each.size, (0, 0), (None, None))
                entry = {"id": as_id(number), "file_name": written(each.name)}
                document["images"].append(entry | {"width": size[0], "height": size[1]})
                for name, x, y, w, h in each.boxes:
                    outline = {"segmentation": [[x, y, x + w, y, x + 1, y + 1], [x, y + h] * 3]}
                    shape = self.pick({"bbox": [x, y, w, h]}, outline, outline | {"bbox": []})
                    category = as_id(ids[self.classes.index(name)])
                    box = {"image_id": as_id(number), "category_id": category, **shape}
                    document["annotations"].append(box)
            self.rng.shuffle(document["annotations"])
            text = json.dumps(document, indent=self.pick(None, "\t"), ensure_ascii=False)
            self.write(file.format(self.folder[split]), text)

    def voc(self, labels, images, lists=None):
        for split, pictures in self.splits.items():
            folder = self.folder[split]
            for each in pictures:
                self.image(images.format(folder), each)
                objects = "".join(self._voc_object(*box) for box in each.boxes)
                size = "<width>{}</width><height>{}</height>".format(*self.pick(each.size, (0, 0)))
                stale = f"<filename>{self.pick(*pictures).name}</filename>"
                self.write(
                    f"{labels.format(folder)}/{stem(each)}{self.pick('.xml', '.XML')}",
                    f"<annotation>\n{stale}\n<size>{size}</size>\n{objects}</annotation>",
                )
            if lists:
                self.write(lists.format(folder), "\n".join(map(stem, pictures)))

    def _voc_object(self, name, x, y, w, h):
        corners = zip(("xmin", "ymin", "xmax", "ymax"), (x, y, x + w, y + h), strict=True)
        box = "".join(f"<{tag}>{self.pick(int, float)(at)}</{tag}>" for tag, at in corners)
        part = self.pick("", "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>")
        name = escape(self.padded(name))
        return f"<object>\n{part}<name>{name}</name>\n<bndbox>{box}</bndbox></object>\n"

    def yolo(self, labels, images, names=None, lists=None, is_pose=False):
        for split, pictures in self.splits.items():
            folder, classes, written = self.folder[split], self.classes, self.elsewhere()
            if names and "{}" in names:  # each folder was labelled on its own
                classes = self.rng.permutation(classes).tolist()
            for each in pictures:
                self.image(images.format(folder), each)
                lines = [self._yolo_line(box, each.size, classes, is_pose) for box in each.boxes]
                file = f"{labels.format(folder)}/{stem(each)}{self.pick('.txt', '.TXT')}"
                self.write(file, self.pick("\n", "\n\n", " \n").join(lines))
            if names:
                self.write(names.format(folder), "\n".join(map(self.padded, classes)))
            if lists:
                paths = [written(f"{images.format(folder)}/{each.name}") for each in pictures]
                self.write(lists.format(folder), "\n".join(paths))

    def _yolo_line(self, box, size, classes, is_pose):
        x, y, w, h = np.divide(box[1:], size * 2)
        centred = [x + w / 2, y + h / 2, w, h]
        triangle, diamond = [x, y, x + w, y, x, y + h], [x, y + h / 2, x + w / 2, y]
        diamond += [x + w, y + h / 2, x + w / 2, y + h]
        values = [*centred, x, y, 2, 0, 0, 0] if is_pose else self.pick(centred, triangle, diamond)
        label = self.pick(int, float)(classes.index(box[0]))
        fields = [str(label), *(format(each, self.pick(".6f", "e")) for each in values)]
        return self.pick(" ", "\t", "  ").join(fields + self.pick([], ["17"]))  # a track's id

    def yaml(self, entries, keys=("train", "val"), file="data.yaml", **more):
        written, names = self.elsewhere(), [self.padded(name) for name in self.classes]
        fields = {
            key: self.pick(lambda x: x, lambda x: [x])(written(entries.format(self.folder[split])))
            for key, split in zip(keys, self.splits, strict=True)
        }
        fields |= self.pick({}, {"path": "."}, {"path": "../datasets/gone"}, {"test": None})
        fields |= {"nc": 4, "names": self.pick(names, dict(enumerate(names))), **more}
        self.write(file, yaml.safe_dump(fields, allow_unicode=True))


def stem(picture):
    return picture.name.rpartition(".")[0]


def ultralytics(export):
    export.yolo("labels/{}", "images/{}")
    export.yaml("images/{}", file=export.pick("data.yaml", "mine.yml", "cfg/set.yaml"))


def ultralytics_pose(export):
    export.yolo("labels/{}", "images/{}", is_pose=True)
    export.yaml("images/{}", kpt_shape=[2, 3])


def roboflow_yolo(export):
    export.yolo("{}/labels", "{}/images")
    export.yaml(export.pick("{}/images", "{}"), test="../test/images")
    export.write("README.roboflow.txt", "It includes 8 images.")


def cvat_ultralytics(export):
    export.yolo("labels/{}", "images/{}", lists="{}.txt")
    export.yaml("{}.txt", keys=("Train", "Validation"))


def cvat_yolo(export):
    export.yolo("obj_{}_data", "obj_{}_data", "obj.names", "{}.txt")
    lists = "train = data/{train}.txt\nvalid=data/{val}.txt".format(**export.folder)
    export.write("obj.data", f"classes = 4\n{lists}\nnames = data/obj.names\nbackup = backup/")


def label_studio_yolo(export):
    del export.splits["val"]
    export.yolo("labels", "images", "classes.txt")
    categories = [{"id": id_, "name": name} for id_, name in enumerate(export.classes)]
    export.write("notes.json", json.dumps({"categories": categories, "info": {"year": 2025}}))


def label_studio_coco(export):
    del export.splits["val"]
    start = export.pick("images/", "images\\1/", "/data/local-files/?d=set/")
    export.coco("result.json", "images", lambda name: start + quote(name))


def label_studio_voc(export):
    del export.splits["val"]
    export.voc("Annotations", "images")


LAYOUTS = {
    "classic coco": lambda x: x.coco("annotations/instances_{}2017.json", "{}2017"),
    "roboflow coco": lambda x: x.coco("{}/_annotations.coco.json", "{}"),
    "cvat coco": lambda x: x.coco("annotations/instances_{}.json", "images/{}"),
    "classic voc": lambda x: x.voc("Annotations", "JPEGImages", "ImageSets/Main/{}.txt"),
    "labelimg voc": lambda x: x.voc("{}", "{}"),
    "parallel voc": lambda x: x.voc("{}/annotations", "{}/images"),
    "labelimg yolo": lambda x: x.yolo("{}", "{}", "{}/classes.txt"),
    "parallel labelimg yolo": lambda x: x.yolo("labels/{}", "images/{}", "labels/{}/classes.txt"),
    "roboflow darknet yolo": lambda x: x.yolo("{}", "{}", "{}/_darknet.labels"),
    "listed yolo": lambda x: x.yolo("labels", "JPEGImages", "set.names", "{}.txt"),
    "apart yolo": lambda x: x.yolo("annotations/{}", "{}", "classes.txt"),
    "suffixed yolo": lambda x: x.yolo("{}_labels", "{}_images", "classes.txt"),
    "ultralytics yolo": ultralytics,
    "pose yolo": ultralytics_pose,
    "roboflow yolo": roboflow_yolo,
    "cvat ultralytics yolo": cvat_ultralytics,
    "cvat yolo": cvat_yolo,
    "label studio yolo": label_studio_yolo,
    "label studio coco": label_studio_coco,
    "label studio voc": label_studio_voc,
}


def as_read(dataset):
    """In the form of `Export.expected`."""

    def described(sample):
        image, names = sample.read(), [dataset.classes[each] for each in sample.labels]
        boxes = [(x, *box) for x, box in zip(names, sample.xywh.round(2).tolist(), strict=True)]
        return int(image[0, 0, 0]), image.shape[1::-1], sorted(boxes)

    return {name: sorted(map(described, each.samples)) for name, each in dataset.splits.items()}
