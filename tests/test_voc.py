import json
import shutil
from xml.sax.saxutils import escape

import numpy as np
import pytest

import edgedet
from edgedet import InputError
from edgedet.accuracy import score
from edgedet.datasets.source import open_calibration_images, open_dataset
from edgedet.postprocess import Detections
from tests.support import cut_off

FIRST = "Annotations/train.0.xml"


def as_xml(objects, filename="stale.jpg"):
    boxes = "".join(
        f"<object><name>{escape(name)}</name>{extra}<bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, (left, top, right, bottom), extra in objects
    )
    return f"<annotation><filename>{filename}</filename>{boxes}</annotation>"


@pytest.fixture
def root(data, tmp_path):
    """Four images a split of the COCO toy set, in the classic VOC layout."""
    root = tmp_path / "voc"
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for name, split in open_dataset(data).splits.items():
        for number, sample in enumerate(split.samples[:4]):
            corners = np.hstack([sample.xywh[:, :2], sample.xywh[:, :2] + sample.xywh[:, 2:]])
            names = [split.classes[label] for label in sample.labels]
            objects = [(*each, "") for each in zip(names, corners, strict=True)]
            (root / f"Annotations/{name}.{number}.xml").write_text(as_xml(objects))
            (root / f"JPEGImages/{name}.{number}.jpg").write_bytes(sample.content())
        lines = "".join(f"{name}.{number}\n" for number in range(4))
        (root / f"ImageSets/Main/{name}.txt").write_text(lines)
    return root


def contents(dataset):
    return {
        name: [
            (s.xywh.round(6).tolist(), [dataset.classes[each] for each in s.labels], s.content())
            for s in split.samples[:4]
        ]
        for name, split in dataset.splits.items()
    }


def counts(dataset):
    return {
        name: (len(split.samples), sum(len(sample.labels) for sample in split.samples))
        for name, split in dataset.splits.items()
    }


def as_written(root):
    pass


def beside_the_images_in_split_folders(root):
    shutil.rmtree(root / "ImageSets")
    for file in list(root.glob("*/*.*")):
        split, number, suffix = file.name.split(".")
        folder = root / {"train": "Train", "val": "valid"}[split]
        folder.mkdir(exist_ok=True)
        file.rename(folder / f"{number}.{suffix.upper()}")


def in_parallel_split_folders(root):
    shutil.rmtree(root / "ImageSets")
    for file in list(root.glob("*/*.*")):
        split, name = file.name.split(".", 1)
        (file.parent / split).mkdir(exist_ok=True)
        file.rename(file.parent / split / name)


def like_the_devkit(root):
    (root / "SegmentationClass").mkdir()
    (root / "SegmentationClass/train.0.png").write_bytes(b"a mask")
    (root / "ImageSets/Main/star_train.txt").write_text("train.0 -1\n")
    shutil.copy(root / FIRST, root / "Annotations/in no list.xml")
    (root / "VOCdevkit").mkdir()
    shutil.move(root.rename(root.with_name("VOC2012")) / "VOCdevkit", root)
    shutil.move(root.with_name("VOC2012"), root)


def with_trainval_for_train(root):
    lists = root / "ImageSets/Main"
    both = (lists / "train.txt").read_text() + (lists / "val.txt").read_text()
    (lists / "train.txt").rename(lists / "trainval.txt").write_text(both)


def saved_on_windows(root):
    for file in (root / "ImageSets/Main").iterdir():
        lines = [f"C:\\data\\{line}.jpg " for line in file.read_text().split()]
        file.write_bytes("\r\n".join([*lines, "", ""]).encode("utf-8-sig"))
    for file in (root / "Annotations").iterdir():
        file.write_bytes(file.read_text().replace(">", ">\r\n ").encode("utf-16"))
    (root / "Annotations/._train.0.xml").write_bytes(b"\0\5")
    (root / "project.xml").write_text("<project/>")


def with_masks_nearer_than_the_photos(root):
    (root / "Annotations").rename(root / "xmls")
    (root / "annotations/outlines").mkdir(parents=True)
    (root / "xmls").rename(root / "annotations/xmls")
    (root / "annotations/outlines/train.0.png").write_bytes(b"a mask")


def listed_by_class(root):
    for file in list((root / "ImageSets/Main").iterdir()):
        lines = [f"{line}.jpg -1" for line in file.read_text().split()]
        file.rename(file.with_stem(f"star_{file.stem}")).write_text("\n".join(lines))


def listed_in_pairs_at_the_top(root):
    for file in list((root / "ImageSets/Main").iterdir()):
        lines = [f"JPEGImages/{x}.jpg Annotations/{x}.xml" for x in file.read_text().split()]
        file.rename(root / f"{file.stem}_list.txt").write_text("\n".join(lines))


def with_only_a_val_list_and_an_unlabelled_test_image(root):
    (root / "ImageSets/Main/train.txt").rename(root / "ImageSets/Main/test.txt").write_text("new")
    (root / "JPEGImages/new.jpg").touch()


def in_folders_by_split_and_kind(root):
    shutil.rmtree(root / "ImageSets")
    for file in list(root.glob("*/*.*")):
        split, number, suffix = file.name.split(".")
        (root / f"{split}_{suffix}").mkdir(exist_ok=True)
        file.rename(root / f"{split}_{suffix}/{number}.{suffix}")


def by_a_converter_of_its_own_mind(root):
    text = (root / FIRST).read_text().replace("<annotation>", '<Annotation xmlns="urn:x"><objects>')
    (root / FIRST).write_text(text.replace("</annotation>", "</objects></Annotation>"))


def named_only_inside(root):
    image = (root / "JPEGImages/train.0.jpg").rename(root / "JPEGImages/other.jpg")
    (root / FIRST).write_text((root / FIRST).read_text().replace("stale.jpg", f"D:\\{image.name}"))


@pytest.mark.parametrize(
    "change",
    [
        as_written,
        beside_the_images_in_split_folders,
        in_parallel_split_folders,
        like_the_devkit,
        with_trainval_for_train,
        saved_on_windows,
        with_masks_nearer_than_the_photos,
        listed_by_class,
        listed_in_pairs_at_the_top,
        with_only_a_val_list_and_an_unlabelled_test_image,
        in_folders_by_split_and_kind,
        by_a_converter_of_its_own_mind,
        named_only_inside,
    ],
)
def test_each_layout_reads_as_the_coco_original(root, data, change):
    change(root)
    assert contents(open_dataset(root)) == contents(open_dataset(data))
    assert counts(open_dataset(root))["train"][0] == 4


def test_the_annotations_folder_stands_for_the_dataset(root):
    assert contents(open_dataset(root / "Annotations")) == contents(open_dataset(root))
    assert len(open_calibration_images(root, open_dataset(root).classes).samples) == 4


def test_parts_are_not_objects_and_difficult_ones_neither_help_nor_hurt(root):
    part = "<difficult>Unspecified</difficult><part><bndbox><xmin>1</xmin></bndbox></part>"
    objects = [
        ("R&D", (50, 60, 10, 20), part),
        ("R&D", (70, 70, 90, 90), "<difficult>1</difficult>"),
    ]
    (root / FIRST).write_text(as_xml(objects))
    split = open_dataset(root / FIRST).splits["train"]
    assert split.classes == ["R&D"]
    assert split.samples[0].training_targets()[0].tolist() == [[10, 20, 50, 60]]
    boxes = np.float32([[70, 70, 90, 90], [10, 20, 50, 60]])
    for start in (0, 1):
        found = Detections(boxes[start:], np.float32([0.9, 0.8])[start:], np.zeros(2 - start, int))
        assert score(split, [found]).map == pytest.approx(1)


def test_saved_detections_name_the_images(root, engine, tmp_path):
    edgedet.profile(engine, data=root, save_detections=tmp_path / "found.json")
    found = json.loads((tmp_path / "found.json").read_text())
    assert {each["image_id"] for each in found} == {f"val.{number}" for number in range(4)}


def test_a_stray_xml_file_does_not_spoil_a_folder_of_images(root):
    (root / "JPEGImages/notes.xml").write_text("<notes")
    assert len(open_calibration_images(root / "JPEGImages", []).samples) == 8


def leave_only_the_mask(root):
    (root / "SegmentationClass").mkdir()
    (root / "JPEGImages/train.0.jpg").rename(root / "SegmentationClass/train.0.png")


def leave_only_another_splits_image(root):
    beside_the_images_in_split_folders(root)
    (root / "valid/0.JPG").unlink()


def point_two_files_at_one_image(root):
    (root / "JPEGImages/train.0.jpg").unlink()
    (root / FIRST).write_text(as_xml([], filename="train.1.jpg"))


def sort_into_class_folders(root):
    shutil.rmtree(root / "ImageSets")
    (root / "train").mkdir()
    (root / FIRST).rename(root / "train/train.0.xml")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: cut_off(root / FIRST), "train.0.xml, line 1: It is cut off"),
        (
            lambda root: (root / "ImageSets/Main/val.txt").write_text("x"),
            "val.txt, line 1: It lists 'x'",
        ),
        (leave_only_the_mask, "train.0.xml: No image"),
        (leave_only_another_splits_image, "valid/0.XML: No image"),
        (point_two_files_at_one_image, "train.1.xml: Both it and .*train.0.xml describe"),
        (sort_into_class_folders, "train split, but 7 files are in none"),
        (lambda root: (root / "JPEGImages/val.1.jpg").unlink(), "val.1.xml: No image"),
        (lambda root: (root / "JPEGImages/val.1.png").touch(), "val.1.xml could describe"),
        (
            lambda root: (root / FIRST).write_text(as_xml([("a", ("1,5", 2, 3, 4), "")])),
            "train.0.xml, line 1: An object has '1,5' for <xmin>",
        ),
        (
            lambda root: (root / FIRST).write_text(as_xml([(" ", (1, 2, 3, 4), "")])),
            "no <name>",
        ),
    ],
)
def test_a_fault_is_named(root, spoil, message):
    spoil(root)
    with pytest.raises(InputError, match=message):
        open_dataset(root)
