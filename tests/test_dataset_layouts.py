"""Layouts in which a reader could drop or misread a part without a word."""

import json
import shutil
from pathlib import Path

import pytest

from edgedet import InputError
from edgedet.datasets.source import read_dataset
from edgedet.datasets.table import LABEL

XML = (
    "<annotation><filename>old.jpg</filename><object><name>cat</name><bndbox><xmin>2</xmin>"
    "<ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"
)
NAMES = "\nnames: [cat, dog]"


@pytest.fixture(autouse=True)
def _in_a_dataset(tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    monkeypatch.chdir(tmp_path / "set")


def write(file, text=None):
    """Reading decodes no image, so by default a file holds its own path."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(file if text is None else text)


def yolo(*stems, label=0):
    for stem in stems:
        write(f"{stem}.jpg")
        write(f"{stem.replace('images', 'labels')}.txt", f"{label} .5 .5 .2 .2")


def voc(*stems):
    for stem in stems:
        write(f"{stem}.jpg")
        write(f"{stem.replace('JPEGImages', 'Annotations')}.xml", XML)


def coco(file, *images):
    for image in images:
        write(image)
    listed = [{"id": at, "file_name": Path(x).name} for at, x in enumerate(images)]
    write(file, json.dumps({"images": listed, "annotations": [], "categories": []}))


def sizes(source="."):
    reading = read_dataset(source)
    assert not [each for each in reading.problems if each.blocks]
    return {split: len(table) for split, table in reading.tables.items()}


def labels(source="."):
    sizes(source)
    reading = read_dataset(source)
    return [
        reading.classes[int(x)] for each in reading.tables.values() for x in each.rows[:, LABEL]
    ]


def problems(source="."):
    found = dict.fromkeys(read_dataset(source).problems)
    return [(x.kind, Path(x.file).relative_to(Path.cwd()).as_posix(), x.line) for x in found]


@pytest.mark.parametrize("rival", ["coco.names", "classes.txt", "labels/classes.txt"])
def test_class_files_must_agree_unless_one_is_given(rival):
    yolo("images/a")
    write("obj.names", "cat\ndog")
    write(rival, "owl\nbat")
    assert [kind for kind, *_ in problems()] == ["ambiguous"]
    assert (labels("obj.names"), labels(rival)) == (["cat"], ["owl"])
    write(rival, "cat")
    assert (labels(), read_dataset(".").classes) == (["cat"], ["cat", "dog"])


def test_darknets_names_win_and_its_eval_is_no_split():
    yolo("obj/a", "obj/b")
    write("obj.data", "train=data/train.txt\nvalid=data/b.txt\nnames=data/obj.names\neval=coco")
    write("train.txt", "data/obj/a.jpg")
    write("b.txt", "data/obj/b.jpg")
    write("obj.names", "cat")
    write("coco.names", "person\ncat")
    assert (sizes(), labels(), problems()) == ({"train": 1, "val": 1}, ["cat", "cat"], [])


@pytest.mark.parametrize("own", ["[dog, cat]", "[owl]"])
def test_merged_exports_must_agree_with_their_own_configs(own):
    yolo("A/train/images/a", "B/train/images/b")
    write("A/data.yaml", NAMES)
    write("B/data.yaml", f"names: {own}")
    write("data.yaml", "train: [A/train/images, B/train/images]" + NAMES)
    assert problems() == problems("data.yaml") == [("ambiguous", "B/data.yaml", None)]


@pytest.mark.parametrize(("id_", "name"), [(0, "cat"), (1, "dog"), (2, None), (3, "owl")])
def test_the_ids_in_use_settle_a_blank_line(id_, name):
    yolo("a", label=id_)
    write("classes.txt", "cat\n\ndog\nowl\n\n")
    for source in (".", "classes.txt"):
        if name:
            assert labels(source) == [name]
        else:
            assert problems(source) == [("ambiguous", "classes.txt", 2)]


def test_a_path_that_exists_beats_a_shortened_one():
    yolo("train/images/a", "valid/images/b", "../bench/valid/images/c", "../bench/valid/images/d")
    for train, val in (("../train", "../bench"), ("train", "../bench")):
        write("data.yaml", f"train: {train}/images\nval: {val}/valid/images" + NAMES)
        assert sizes() == {"train": 1, "val": 2}
        assert problems("data.yaml") == problems() == [("unused folder", "valid/labels", None)]


@pytest.mark.parametrize(
    ("paths", "kind", "line"),
    [
        ("train: [images/train, ../other/images/train]\nval: images/val", "ambiguous", 1),
        ("train: images/train\nval: /content/holdout/images", "ambiguous", 2),
        ("train: train.txt\nval: /content/holdout/images", "ambiguous", 2),
        ("train: images/train\nval: /content/set/images/val", "shortened path", 2),
    ],
)
def test_a_shortened_path_takes_no_other_paths_images(paths, kind, line):
    yolo("images/train/a", "images/val/b")
    write("train.txt", "images/train/a.jpg")
    write("data.yaml", paths + NAMES)
    assert problems() == [(kind, "data.yaml", line)]


def test_two_listed_paths_never_become_one_image():
    yolo("images/a")
    write("classes.txt", "cat")
    write("train.txt", "/day/images/a.jpg\n/night/images/a.jpg")
    assert problems() == [("ambiguous", "train.txt", 2)]


@pytest.mark.parametrize(("make", "images"), [(yolo, "images"), (voc, "JPEGImages")])
def test_photos_of_masks_are_not_masks(make, images):
    make(f"{images}/mask/a", f"{images}/no_mask/a", "masks/b")
    write("classes.txt", "cat")
    assert (sizes(), problems()) == ({"train": 3}, [])


@pytest.mark.parametrize(
    ("make", "images", "refusal"),
    [
        (yolo, "images", ("ambiguous", "labels/b.txt", None)),
        (voc, "JPEGImages", ("missing image", "Annotations/b.xml", None)),
    ],
)
def test_a_mask_never_stands_in_for_its_photo(make, images, refusal):
    make(f"{images}/a", f"{images}/b")
    write("classes.txt", "cat")
    write("masks/a.png")
    assert (sizes(), problems()) == ({"train": 2}, [])
    Path(f"{images}/b.jpg").rename("masks/b.jpg")
    assert refusal in problems()
    Path("masks/a.png").unlink()
    assert sizes() == {"train": 2}


@pytest.mark.parametrize("make", [yolo, voc])
def test_a_third_folder_is_left_out_only_if_it_holds_copies(make):
    make("train/0", "val/1")
    write("classes.txt", "cat")
    shutil.copytree("train", "all")
    assert (sizes(), problems()) == ({"train": 1, "val": 1}, [])
    write("all/0.jpg", "another frame")
    assert problems()[0][0] == "ambiguous"


@pytest.mark.parametrize("format_", ["yolo", "voc", "coco"])
def test_an_export_for_each_split(format_):
    for split in ("train", "val"):
        if format_ == "yolo":
            yolo(f"{split}/obj_train_data/a")
            write(f"{split}/train.txt", "data/obj_train_data/a.jpg")
        elif format_ == "voc":
            voc(f"{split}/JPEGImages/a")
            write(f"{split}/ImageSets/Main/train.txt", "a")
        else:
            coco(f"{split}/annotations/instances_train.json", f"{split}/images/train/a.jpg")
    assert sizes() == {"train": 1, "val": 1}


def test_an_xml_file_named_with_two_suffixes():
    voc("a.png", "a")
    assert sizes() == {"train": 2}


def test_a_yolo_set_outranks_a_part_of_it_in_coco():
    yolo("images/train/a", "images/val/b")
    write("data.yaml", "train: images/train\nval: images/val" + NAMES)
    coco("annotations/instances_val.json", "images/val/b.jpg")
    assert (sizes(), problems()) == ({"train": 1, "val": 1}, [])
    coco("annotations/instances_test.json", "images/test/c.jpg")
    assert problems() == [("unused file", "annotations/instances_test.json", None)]


def test_coco_splits_may_lie_at_several_depths():
    coco("train/_annotations.coco.json", "train/a.jpg")
    coco("val/annotations/instances_default.json", "val/images/a.jpg")
    coco("test.json", "test/a.jpg")
    assert (sizes(), problems()) == ({"train": 1, "val": 1, "test": 1}, [])


def test_what_coco_splits_leave_out_is_reported():
    for subset in ("Train", "Validation", "default"):
        coco(f"annotations/instances_{subset}.json", f"images/{subset}/a.jpg")
    assert problems() == [
        ("unused file", "annotations/instances_default.json", None),
        ("no label file", "images/default/a.jpg", None),
    ]


@pytest.mark.parametrize("file", ["result.json", "annotations/instances_train.json"])
def test_the_only_folder_of_images_may_have_any_name(file):
    coco(file, "photos/a.jpg")
    write("photos/b.jpg")
    assert problems() == problems(file) == [("no label file", "photos/b.jpg", None)]
    write("drawn/a.jpg")
    with pytest.raises(InputError, match="None of the images"):
        read_dataset(".")
