import json
import shutil

import numpy as np
import pytest
from PIL import Image

from edgedet import InputError
from edgedet.datasets import shapes
from edgedet.datasets.source import open_calibration_images, open_dataset
from edgedet.progress import silent
from tests.support import cut_off, editing

TRAIN, VAL = "annotations/instances_train.json", "annotations/instances_val.json"


@pytest.fixture
def root(data, tmp_path):
    return shutil.copytree(data, tmp_path / "toy")


def contents(dataset):
    return {
        name: [
            (s.xywh.tolist(), [dataset.classes[label] for label in s.labels], int(s.read().sum()))
            for s in split.samples
        ]
        for name, split in dataset.splits.items()
    }


@pytest.mark.parametrize(
    ("folder", "classes", "counts"),
    [
        ("data/aquarium", 7, {"train": (448, 3381), "val": (127, 960), "test": (63, 474)}),
        ("data/coco_val_mini", 80, {"val": (206, 1786)}),
    ],
)
def test_real_exports(reference, folder, classes, counts):
    dataset = open_dataset(reference / folder)
    assert len(dataset.classes) == classes
    assert counts == {
        name: (len(split.samples), sum(len(sample.labels) for sample in split.samples))
        for name, split in dataset.splits.items()
    }


def roboflow_layout(root):
    (root / TRAIN).rename(root / "train/_annotations.coco.json")
    (root / VAL).rename(root / "val/_annotations.coco.json")
    (root / "val").rename(root / "valid")


def official_layout(root):
    for split in ("train", "val"):
        (root / split).rename(root / f"{split}2017")
        (root / f"annotations/instances_{split}.json").rename(
            root / f"annotations/instances_{split}2017.json"
        )
        (root / f"annotations/captions_{split}2017.json").write_text('{"annotations": []}')


def images_folder(root):
    (root / "images").mkdir()
    for split in ("train", "val"):
        (root / split).rename(root / "images" / split)


def flat_files(root):
    (root / TRAIN).rename(root / "train.json")
    (root / VAL).rename(root / "validation.JSON")
    (root / "settings.json").write_text("{}")
    (root / "val_detections.json").write_text('[{"image_id": 1}]')


def split_from_a_whole(root):
    shutil.copy(root / TRAIN, root / "all.json")
    (root / "notes.json").write_text('{"categories": []}')
    (root / ".trash").mkdir()
    shutil.copy(root / TRAIN, root / ".trash/train.json")
    (root / VAL).rename(root / "annotations/eval.json")


def windows_text_and_paths(root):
    document = json.loads((root / VAL).read_text())
    for image in document["images"]:
        image["file_name"] = f"C:\\Users\\user\\val\\{image['file_name']}"
    (root / VAL).write_text(json.dumps(document, indent=1), "utf-8-sig", newline="\r\n")


def other_ids_in_val(root):
    with editing(root / VAL) as document:
        for category in document["categories"]:
            category.update(id=14 - category["id"], name=f" {category['name']} ")
        for box in document["annotations"]:
            box["category_id"] = float(14 - box["category_id"])
            del box["area"], box["iscrowd"], box["id"]


@pytest.mark.parametrize(
    "change",
    [
        roboflow_layout,
        official_layout,
        images_folder,
        flat_files,
        split_from_a_whole,
        windows_text_and_paths,
        other_ids_in_val,
    ],
)
def test_other_spellings_read_the_same(data, root, change):
    change(root)
    assert contents(open_dataset(root)) == contents(open_dataset(data))


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("annotations", {"bbox": [1, 2, 3]}, "annotations.0: bbox"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "finite"),
        ("annotations", {"category_id": 99}, "category 99"),
        ("annotations", {"image_id": 1}, "image 1 "),
        ("images", {"id": 986}, "image id 986 twice"),
        ("images", {"file_name": "gone.jpg"}, "gone.jpg is missing"),
        ("images", {"width": 77}, "labelled at 77×"),
    ],
)
def test_faults_are_named(root, field, change, message):
    with editing(root / VAL) as document:
        document[field][0].update(change)
    with pytest.raises(InputError, match=message):
        open_dataset(root).validation().require_readable(silent)


@pytest.mark.parametrize("file", [VAL, "val/3.jpg"])
def test_cut_off_files_are_named(root, file):
    cut_off(root / file)
    with pytest.raises(InputError, match=f"{file}(, line 1: It)? is cut off"):
        open_dataset(root).validation().require_readable(silent)


def test_ids_stay_as_written_and_names_may_be_numbers(root):
    (root / "val").rename(root / "JPEGImages")
    with editing(root / VAL) as document:
        document["images"] = [
            {"id": id_, "file_name": f"{n}.jpg"} for n, id_ in enumerate(["001", "1_2", 12], 1)
        ]
        document["categories"] = [{"id": 1, "name": 7}]
        document["annotations"] = [{"image_id": "12", "category_id": 1, "bbox": [0, 0, 5, 5]}]
    split = open_dataset(root / VAL).splits["val"]
    assert [(s.id, len(s.labels)) for s in split.samples] == [("001", 0), ("1_2", 0), (12, 1)]
    assert split.classes == ["7"]

    with editing(root / VAL) as document:
        document["annotations"] = None
    with pytest.raises(InputError, match="have no boxes"):
        open_dataset(root / VAL).splits["val"].require_boxes()


def test_one_splits_images_never_stand_in_for_anothers(root):
    shutil.rmtree(root / "val")  # train has files of the same names
    with pytest.raises(InputError, match="None of the images"):
        open_dataset(root)


def test_two_files_for_one_split_are_refused(root):
    shutil.copy(root / VAL, root / "annotations/instances_val_old.json")
    with pytest.raises(InputError, match="could be the val split"):
        open_dataset(root)


@pytest.mark.parametrize("stated", [(60, 40), (40, 60)])
def test_exif_rotation_follows_the_size_that_was_labelled(root, stated):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (60, 40)).save(root / "val/1.jpg", exif=exif)
    with editing(root / VAL) as document:
        document["images"][0].update(width=stated[0], height=stated[1])
    assert open_dataset(root).validation().samples[0].read().shape == (*stated[::-1], 3)


def test_without_val_a_stable_part_is_held_out(root):
    def held_out():
        return {sample.id for sample in open_dataset(root / TRAIN).validation().samples}

    first = held_out()
    with editing(root / TRAIN) as document:
        document["images"].reverse()
    dataset = open_dataset(root / TRAIN)
    learned = {sample.id for sample in dataset.training().samples}

    assert held_out() == first
    assert (len(first), len(learned), first & learned) == (4, 20, set())
    assert dataset.scoring(None, [dataset.training().spread(3).describe()]).name == "held-out"
    assert len(dataset.scoring(None, []).samples) == 24


def test_calibration_takes_training_images_or_a_plain_folder(root):
    classes = open_dataset(root).classes
    assert open_calibration_images(root, classes).name == "train"
    (root / "val/._1.jpg").write_text("macOS leaves these")
    plain = open_calibration_images(root / "val", classes).describe()
    assert plain.hashes == open_dataset(root).validation().describe().hashes


def test_shapes_boxes_are_tight_and_span_scales():
    split = shapes.shapes().validation()
    areas = np.concatenate([sample.areas for sample in split.samples])
    assert np.histogram(areas, [0, 32**2, 96**2, np.inf])[0].min() > 20
    for sample in split.samples[:20]:
        bright = sample.read().max(axis=2) > 150
        for left, top, width, height in sample.xywh.astype(int):
            rows, columns = np.nonzero(bright[top : top + height, left : left + width])
            assert np.ptp(rows) >= height - 4 and np.ptp(columns) >= width - 4
