"""`edgedet data`, and the problems and limits that all formats share."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import edgedet
from edgedet import InputError, documents
from edgedet.cli.app import app
from edgedet.datasets.source import open_dataset
from tests.support import cut_off, editing, everything_in

TRAIN, VAL = "annotations/instances_train.json", "annotations/instances_val.json"
VOC = "<annotation>\n<object><name>{}</name><bndbox>{}</bndbox>{}</object></annotation>"
CORNERS = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"


@pytest.fixture
def root(data, tmp_path):
    return shutil.copytree(data, tmp_path / "toy")


def invoke(*arguments):
    result = CliRunner().invoke(app, ["data", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


def one_image(file, text):
    Path("one").mkdir(exist_ok=True)
    Image.new("RGB", (100, 100)).save("one/a.png")
    Path("one", file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path("one", file)


@pytest.mark.parametrize("most_decoded", [0, 100])
def test_every_problem_is_listed_at_once_and_nothing_changes(root, monkeypatch, most_decoded):
    monkeypatch.setattr("edgedet.datasets.survey.MOST_DECODED", most_decoded)
    before = edgedet.data(root).splits["train"].boxes
    with editing(root / TRAIN) as document:
        boxes = document["annotations"]
        boxes[0]["bbox"][2] = 0
        boxes[1]["bbox"][0] = -5
        boxes[2]["bbox"][0] = 5000
        boxes[3]["category_id"] = 99
        boxes[4]["bbox"] = "?"
        boxes.append(boxes[5])
    shutil.copy(root / "train/1.jpg", root / "val/copy.jpg")
    with editing(root / VAL) as document:
        document["images"][0] = {"id": document["images"][0]["id"], "file_name": "copy.jpg"}
        document["images"][3]["width"] += 1
    (root / "val/2.jpg").unlink()
    cut_off(root / "val/3.jpg")
    files = everything_in(root)

    survey = json.loads(invoke(root, "--json"))

    assert [(x["kind"], Path(x["file"]).name, x["blocks"]) for x in survey["problems"]] == [
        ("malformed", "instances_train.json", True),
        ("malformed", "instances_train.json", True),
        ("missing image", "instances_val.json", True),
        ("unusable image", "3.jpg", True),
        ("unusable image", "4.jpg", True),
        ("crosses edge", "instances_train.json", False),
        ("no area", "instances_train.json", False),
        ("no area", "instances_train.json", False),
        ("no label file", "1.jpg", False),
        ("repeated box", "instances_train.json", False),
        ("shared image", "copy.jpg", False),
    ]
    assert survey["splits"]["train"]["boxes"] == before - 4 + 1
    assert (survey["format"], survey["splits"]["val"]["images"]) == ("coco", 23)
    assert "11; 5 must be corrected" in invoke(root)
    assert everything_in(root) == files
    with pytest.raises(InputError, match=r"annotations\.3 names category 99.*lists all 3 such"):
        open_dataset(root)


def test_training_gets_boxes_cut_to_the_image_and_scoring_those_written(root):
    written = [[-10, 5, 30, 10], [5, 5, 0, 10], [900, 5, 10, 10]]
    with editing(root / TRAIN) as document:
        document["annotations"] = [document["annotations"][0] | {"bbox": x} for x in written]
    dataset = open_dataset(root)
    sample = dataset.training().samples[0]
    assert sample.xywh.tolist() == written
    assert sample.training_targets()[0].tolist() == [[0, 5, 20, 15]]
    assert [each.split(": ")[1][0] for each in dataset.notes] == ["2", "1"]


def test_another_formats_convention_is_refused(root):
    with pytest.raises(InputError, match=r"a\.xml, line 2: .* run from 0 to 1"):
        open_dataset(one_image("a.xml", VOC.format("a", CORNERS.format(0.1, 0.2, 0.5, 1), "")))
    with editing(root / VAL) as document:
        for box in (each["bbox"] for each in document["annotations"]):
            box[2:] = box[0] + box[2], box[1] + box[3]
    with pytest.raises(InputError, match="second corner"):
        open_dataset(root)


def test_a_box_that_cvat_turned_becomes_the_one_around_it(root):
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    file = one_image("a.xml", VOC.format("a", CORNERS.format(10, 40, 90, 60), turn))
    with editing(root / VAL) as document:
        document["annotations"][0].update(bbox=[10, 40, 80, 20], attributes={"rotation": 270})
    for split in (open_dataset(file).splits["train"], open_dataset(root).validation()):
        assert split.samples[0].xywh[0] == pytest.approx([40, 10, 20, 80])


def test_a_voc_image_with_no_xml_is_reported():
    one_image("a.xml", VOC.format("a", CORNERS.format(1, 2, 30, 40), ""))
    shutil.copy("one/a.png", "one/b.png")
    (problem,) = edgedet.data("one").problems
    assert (problem.kind, Path(problem.file).name) == ("no label file", "b.png")
    assert "no label file are left out: 1" in open_dataset("one").notes[0]


def test_copies_stay_on_one_side_of_the_held_out_cut(root):
    for number in range(3, 24):
        shutil.copy(root / f"train/{number % 3 + 1}.jpg", root / f"train/{number + 1}.jpg")
    with editing(root / TRAIN) as document:
        for image in document["images"]:
            del image["width"]
    dataset = open_dataset(root / TRAIN)
    learned, held = (
        {x.content() for x in y.samples} for y in (dataset.training(), dataset.validation())
    )
    assert (len(learned), len(held), learned & held) == (2, 1, set())


def test_names_stay_text():
    name = "[red]\x1b[2J\u202e:smile:"
    one_image("a.txt", "0 .5 .5 0 0\n0 .5 .5 .2 .2")
    Path("one/classes.txt").write_text(name)
    shutil.copy("one/a.png", "one/\x1b]0;x\x07\udcff.png")
    shown = invoke("one", "--sheet", "sheet.png")
    assert r"[red]\x1b[2J\u202e:smile:" in shown and r"\x1b]0;x\x07\udcff.png" in shown
    assert shown.replace("\n", "").isprintable()
    assert json.loads(invoke("one", "--json"))["classes"] == [name]


def test_the_sheet_shows_boxes_where_they_lie_and_replaces_only_a_sheet():
    one_image("a.txt", "0 .5 .5 .5 .25")
    for _ in range(2):
        assert edgedet.data("one", sheet="sheet.png").sheet == Path("sheet.png")
    pixels = np.asarray(Image.open("sheet.png"))
    top, left = np.argwhere(pixels.max(axis=2) == 0).min(axis=0)
    is_drawn = np.ptp(pixels[top : top + 384, left : left + 384], axis=2) > 100
    assert np.flatnonzero(is_drawn[192])[[0, -1]] == pytest.approx([96, 288], abs=2)
    assert np.flatnonzero(is_drawn[:, 192])[[0, -1]] == pytest.approx([144, 240], abs=2)
    with pytest.raises(InputError, match="will not be replaced"):
        edgedet.data("one", sheet="one/a.png")


def test_the_generated_set_is_surveyed_too():
    assert edgedet.data("shapes", sheet="sheet.png").splits["val"].images == 96


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
LAUGHS = f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{ENTITIES}]><annotation>&e12;</annotation>'
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.xml", LAUGHS, "declares entities"),
        ("a.xml", LAUGHS.encode("utf-16"), "declares entities"),
        ("a.xml", f"<annotation>{'<a>' * 10**4}{'</a>' * 10**4}</annotation>", "nests over"),
        ("data.yaml", f"a0: &a0 ha\n{ALIASES}names: *a12", "expands to over 4 MiB"),
        ("data.yaml", "names: &a [*a]", "not YAML"),
        ("data.yaml", f"names: {'[' * 10**6}", "nests over|nesting depth"),
        ("train.json", '{"images": ' + "[" * 10**6, "nests over"),
    ],
    ids=lambda value: value[:12],
)
def test_what_expands_or_nests_without_bound_is_refused(file, text, message):
    for source in (one_image(file, text), "one"):
        with pytest.raises(InputError, match=message):
            open_dataset(source)


@pytest.mark.parametrize(
    ("file", "most"),
    [
        ("a.xml", documents.MOST_LABEL_BYTES),
        ("data.yaml", documents.MOST_YAML_BYTES),
        ("train.json", documents.MOST_JSON_BYTES),
    ],
)
def test_a_file_past_its_limit_is_refused_unread(file, most):
    with one_image(file, "<annotation>").open("r+b") as stream:
        stream.truncate(most + 1)  # sparse, so it takes no room
    with pytest.raises(InputError, match="over the limit"):
        open_dataset("one")
