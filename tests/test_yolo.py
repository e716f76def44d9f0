import json
import shutil

import pytest
from PIL import Image

import edgedet
from edgedet import InputError
from edgedet.datasets.source import open_calibration_images, open_dataset

FIRST = "labels/train/0.txt"
YAML = "train: images/train\nval: images/val\nnames: [cat, dog]\n"


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "pets"
    for at, split in enumerate(("train", "val")):
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True)
        for number in range(3):
            image = Image.new("RGB", (100, 50), (at, number, 0))
            image.save(root / f"images/{split}/{number}.png")
            (root / f"labels/{split}/{number}.txt").write_text(f"{number % 2} .5 .5 .2 .4\n")
    (root / "data.yaml").write_text(YAML)
    return root


def sizes(dataset):
    return {name: len(split.samples) for name, split in dataset.splits.items()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .5 .5 .2 .4 0.93", "0.93, could be a confidence"),
        ("0 50 25 20 20", "50 looks like pixels"),
        ("0 .5 .5 .2", "4 of 5 numbers"),
        ("0 0,5 0,5 0,2 0,4", "not all numbers"),
        ("cat .5 .5 .2 .4", "not all numbers"),
        ("0 nan .5 .2 .4", "not all numbers"),
        ("0.5 .5 .5 .2 .4", "class is 0.5"),
        ("-1 .5 .5 .2 .4", "class is -1"),
        ("2 .5 .5 .2 .4", "Class 2 has no name"),
        ("0 .1 .1 .5 .1 .5 .5 .3", "cut-off polygon"),
        ("0 .5 .5 .2 .4 .5 .5 2 .4 .4 1", "kpt_shape"),
    ],
)
def test_an_ambiguous_line_is_refused_with_its_place(root, line, cause):
    (root / FIRST).write_text(f"1 .5 .5 .2 .4\n\n{line}\n")
    with pytest.raises(InputError, match=rf"train/0\.txt, line 3: .*{cause}"):
        open_dataset(root)
    survey = edgedet.data(root)
    assert (survey.splits["train"].boxes, [each.line for each in survey.problems]) == (3, [3])


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("data.yaml", YAML + "nc: 3", "line 4: Its `nc` is 3"),
        ("data.yaml", YAML + "names: [dog, cat]", "line 3: .*'names' is given two values"),
        ("data.yaml", YAML + "kpt_shape: 17", "line 4: Its `kpt_shape`"),
        ("data.yaml", YAML.replace("dog]", "dog"), "not YAML"),
        ("data.yaml", YAML.replace("dog", "[dog]"), "line 3: Its `names`"),
        ("data.yaml", YAML.replace("images/train", "../train/images"), "train split.* is missing"),
        ("labels/train/classes.txt", "dog\ncat", "makes dog class 0"),
        ("images/train/0.txt", "1 .2 .2 .1 .1", "both label"),
        ("images/train/0.jpg", "another image", "could label"),
    ],
)
def test_what_contradicts_itself_is_refused(root, file, text, message):
    (root / file).write_text(text)
    with pytest.raises(InputError, match=message):
        open_dataset(root)


def test_an_empty_label_file_is_a_background_and_a_missing_one_is_left_out(root):
    (root / FIRST).write_text("")
    (root / "labels/train/1.txt").rename(root / "labels/train/gone.txt")
    dataset = open_dataset(root)
    assert [(x.id, len(x.labels)) for x in dataset.training().samples] == [("0", 0), ("2", 1)]
    assert [each.partition(":")[0] for each in dataset.notes] == [
        "Images with no label file are left out",
        "Label files with no image are left out",
    ]


def test_each_of_its_files_stands_for_it_or_for_a_part(root):
    (root / "classes.txt").write_text("cat\ndog")
    (root / "val.txt").write_text("./images/val/1.png\n./images/val/2.png")
    whole = {"train": 3, "val": 3}
    for source, expected in {
        "data.yaml": whole,
        "classes.txt": whole,
        "labels": whole,
        "val.txt": {"val": 2},
        FIRST: {"train": 1},
    }.items():
        dataset = open_dataset(root / source)
        assert (sizes(dataset), dataset.classes) == (expected, ["cat", "dog"]), source
    assert dataset.splits["train"].samples[0].xywh.round(6).tolist() == [[40, 15, 20, 20]]


def test_a_copy_whose_paths_lead_to_the_original_is_refused(root):
    (root / "data.yaml").write_text(f"path: {root}\n{YAML}")
    shutil.copy(root / "data.yaml", "elsewhere.yaml")
    assert sizes(open_dataset(root)) == sizes(open_dataset("elsewhere.yaml"))
    with pytest.raises(InputError, match="lies beside it"):
        open_dataset(shutil.copytree(root, root.with_name("copy")))
    (root / "data.yaml").write_text(YAML.replace("images/val", "../copy/images/train"))
    assert sizes(open_dataset(root)) == {"train": 3, "val": 3}


def test_roboflows_paths_never_lead_to_a_neighbour(root):
    (root / "data.yaml").write_text(YAML.replace("images/", "../images/"))
    shutil.copytree(root, root.parent, dirs_exist_ok=True)
    shutil.rmtree(root / "images/val")
    assert sizes(open_dataset(root)) == {"train": 3}


def test_previews_take_no_labels_and_an_unnamed_split_is_reported(root):
    (root / "data.yaml").write_text("train: images/train\nnames:\n\t- cat\n\t- dog")
    assert [each.kind for each in edgedet.data(root).problems] == ["unused folder"]
    flat = root.with_name("flat")
    for kind, source in (
        ("images", "images/val"),
        ("labels", "labels/val"),
        ("drawn", "images/train"),
    ):
        shutil.copytree(root / source, flat / kind)
    assert {each.read()[0, 0, 0] for each in open_dataset(flat).splits["train"].samples} == {1}


def test_a_listed_image_must_exist(root):
    (root / "data.yaml").write_text(YAML.replace("images/val", "val.txt"))
    (root / "val.txt").write_text("images/val/0.png\nimages/val/9.png")
    with pytest.raises(InputError, match=r"val\.txt, line 2: It lists images/val/9"):
        open_dataset(root)
    (root / "data.yaml").write_text(YAML + "test: test.txt")
    (root / "test.txt").write_text("images/test/0.png")
    assert open_dataset(root).notes[0].startswith("Splits that are named")


def test_files_that_val_lists_are_never_trained_on(root):
    (root / "data.yaml").write_text(YAML.replace("images/train", "images"))
    assert set(open_dataset(root).training().hashes).isdisjoint(
        open_dataset(root).validation().hashes
    )
    (root / "data.yaml").write_text(YAML.replace("images/val", "images/train"))
    dataset = open_dataset(root)
    assert (len(dataset.training().samples), dataset.validation().name) == (2, "held-out")
    assert edgedet.data(root).splits["val"].images == 3


def test_ids_may_have_gaps_or_no_names(root):
    (root / FIRST).write_text("7 .5 .5 .2 .4")
    (root / "data.yaml").unlink()
    assert open_dataset(root).classes == ["0", "1", "7"]
    categories = [{"id": id_, "name": x} for id_, x in (("7", "owl"), (0, "cat"), (1, "dog"))]
    (root / "notes.json").write_text(json.dumps({"categories": categories}))
    (root / "classes.txt").write_text("owl\ncat\ndog")
    split = open_dataset(root).training()
    assert (split.classes, split.category_ids) == (["cat", "dog", "owl"], [0, 1, 7])
    assert split.samples[0].labels.tolist() == [2]


def test_captions_do_not_spoil_a_folder_of_images(root):
    (root / "images/val/0.txt").write_text("a photo of 2 cats")
    assert open_calibration_images(root / "images/val", []).name == "unlabelled"
