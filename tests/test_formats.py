"""The same dataset in every format and spelling, and the real exports."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import edgedet
from edgedet.datasets.source import open_dataset
from edgedet.datasets.voc_file import read_annotation
from tests.exports import LAYOUTS, Export, as_read

SEEDS = int(os.environ.get("EDGEDET_FORMAT_SEEDS", 6))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_spelling_reads_the_same(tmp_path, layout):
    for seed in range(SEEDS):
        export = Export(tmp_path / str(seed) / "my set", [seed, len(layout)])
        LAYOUTS[layout](export)
        dataset, survey = open_dataset(export.root), edgedet.data(export.root)
        assert as_read(dataset) == export.expected(), seed
        assert sorted(dataset.classes) == sorted(export.classes)
        assert survey.format == layout.split()[-1]
        assert {each.kind for each in survey.problems} <= {"missing split"}
        assert [each.empty_images for each in survey.splits.values()] == [1] * len(export.splits)


@pytest.mark.parametrize("layout", ["classic voc", "ultralytics yolo"])
def test_workers_read_the_same_and_datasets_pickle(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("edgedet.datasets.parallel.WORTH_PROCESSES", 2)
    export = Export(tmp_path, 0)
    LAYOUTS[layout](export)
    assert as_read(pickle.loads(pickle.dumps(open_dataset(tmp_path)))) == export.expected()


@pytest.mark.parametrize(
    ("folder", "used", "declared", "counts"),
    [
        ("formats/roboflow_coco", 9, 13, {"train": (2, 24), "val": (1, 12), "test": (1, 7)}),
        ("formats/roboflow_yolo", 2, 2, {"train": (2, 5), "val": (1, 2), "test": (1, 2)}),
        ("formats/cvat_coco", 3, 20, {"train": (3, 9)}),
        ("formats/cvat_yolo11", 3, 20, {"train": (3, 9)}),
        ("formats/cvat_voc", 3, 20, {"train": (3, 9)}),
        ("formats/voc_parts_difficult", 2, 2, {"train": (3, 9)}),
        ("formats/labelimg_voc", 3, 3, {"train": (2, 3), "test": (1, 2)}),
        ("formats/voc_odd_images", 1, 1, {"train": (5, 6)}),
    ],
)
def test_real_exports_have_the_counts_in_their_notes(reference, folder, used, declared, counts):
    survey = edgedet.data(reference / folder)
    splits = survey.splits.values()
    assert {name: (each.images, each.boxes) for name, each in survey.splits.items()} == counts
    assert len({name for each in splits for name, n in each.per_class.items() if n}) == used
    assert (len(survey.classes), survey.problems) == (declared, [])
    assert sum(each.ignored_boxes for each in splits) == (3 if "difficult" in folder else 0)


def test_bccd_has_the_counts_and_faults_in_its_notes(reference):
    survey = edgedet.data(reference / "data/bccd")
    assert [each.images for each in survey.splits.values()] == [205, 87, 72]
    assert sum(each.boxes for each in survey.splits.values()) == 4886
    assert survey.splits["test"].per_class == {"Platelets": 69, "RBC": 805, "WBC": 71}
    assert [(each.kind, each.file[-9:]) for each in survey.problems] == [
        ("no area", "00338.xml"),
        ("no area", "00343.xml"),
    ]


def test_cvats_three_exports_give_the_same_boxes(reference):
    def boxes(name):
        dataset = open_dataset(reference / f"formats/cvat_{name}")
        rows = [
            (sample.content(), dataset.classes[label], *np.round(box, 2).tolist())
            for sample in dataset.splits["train"].samples
            for label, box in zip(sample.labels, sample.xywh, strict=True)
        ]
        return sorted(dataset.classes), sorted(rows)

    assert boxes("coco") == boxes("voc") == boxes("yolo11")


def test_vocs_shortcut_reads_as_the_xml_parser_does(reference):
    rng = np.random.default_rng(0)
    for file in sorted([*reference.glob("formats/**/*.xml"), *reference.glob("data/**/*1.xml")]):
        whole = file.read_bytes()
        for at in [len(whole), *rng.integers(len(whole), size=8)]:
            content, readings = whole[:at] + whole[at + 1 :], []
            for ending in (b"", b"<!-- a comment rules out the shortcut -->"):
                Path("a.xml").write_bytes(content + ending)
                read = read_annotation("a.xml")
                readings.append(read and (*read[:4], len(read.problems)))
            assert readings[0] == readings[1], (file, at)
