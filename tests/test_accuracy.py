import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgedet.accuracy import assess, save_results, score
from edgedet.accuracy.bootstrap import resampled_maps, resamples
from edgedet.accuracy.matches import match
from edgedet.boxes import to_xywh
from edgedet.datasets import shapes
from edgedet.datasets.source import open_dataset
from edgedet.postprocess import Detections
from tests.support import editing, pycocotools_scores, twelve_scores, write_coco


def as_detections(xywh, scores, labels):
    corners = np.array(xywh, np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return Detections(corners, np.array(scores, np.float64), np.array(labels, np.intp))


def test_the_coco_oracle(reference, tmp_path):
    folder = reference / "data/coco_eval_oracle"
    truth = folder / "instances_val2014_100.json"
    results = folder / "instances_val2014_fakebbox100_results.json"
    (tmp_path / truth.name).write_bytes(truth.read_bytes())
    for image in json.loads(truth.read_text())["images"]:
        (tmp_path / image["file_name"]).touch()
    split = open_dataset(tmp_path / truth.name).splits["val"]
    listed = json.loads(results.read_text())
    found = []
    for sample in split.samples:
        own = [each for each in listed if each["image_id"] == sample.id]
        labels = [split.category_ids.index(each["category_id"]) for each in own]
        found.append(as_detections([e["bbox"] for e in own], [e["score"] for e in own], labels))

    scores = twelve_scores(score(split, found))

    assert scores == pytest.approx(pycocotools_scores(truth, results), abs=1e-6)
    assert scores[:3] == pytest.approx([0.505, 0.697, 0.573], abs=5e-4)


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1))
def test_crowds_and_tied_scores_equal_pycocotools(tmp_path_factory, seed):
    rng, root = np.random.default_rng(seed), tmp_path_factory.mktemp("coco")
    truth = write_coco(root, shapes.generate("val", 6))
    with editing(truth) as document:
        for box in document["annotations"]:
            box["iscrowd"], box["area"] = int(rng.random() < 0.15), box["area"] * rng.random()
    split = open_dataset(root).splits["val"]
    found = []
    for sample in split.samples:
        picks = rng.integers(len(sample.labels), size=rng.integers(1, 15))
        boxes = sample.xywh[picks] * rng.uniform(0.95, 1.05, (len(picks), 4))
        found.append(as_detections(boxes, rng.integers(1, 4, len(picks)) / 4, sample.labels[picks]))
    save_results(split, found, root / "results.json")

    expected = pycocotools_scores(truth, root / "results.json")
    assert twelve_scores(score(split, found)) == pytest.approx(expected, abs=1e-6)


def test_perfect_and_absent_detections(capfd):
    split = shapes.generate("val", 5)
    perfect = [as_detections(s.xywh, np.ones(len(s.labels)), s.labels) for s in split.samples]
    assert score(split, perfect).map == pytest.approx(1)
    assert score(split, [as_detections([], [], [])] * 5).map == 0
    assert capfd.readouterr() == ("", "")


def pycocotools_map(split, found, picks, labels=None):
    """Of a dataset made of the images picked, in that order. With no objects it is -1."""
    objects, results = [], []
    for image, index in enumerate(picks):
        sample, each = split.samples[index], found[index]
        for box, label, crowd in zip(sample.xywh, sample.labels, sample.crowds, strict=True):
            fields = {"id": len(objects) + 1, "area": 1, "iscrowd": int(crowd)}
            objects.append({"image_id": image, "category_id": label, "bbox": box, **fields})
        results += [
            [image, *box, confidence, label]
            for box, confidence, label in zip(
                to_xywh(each.boxes), each.scores, each.labels, strict=True
            )
        ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "images": [{"id": image} for image in range(len(picks))],
            "categories": [{"id": label} for label in labels or range(len(split.classes))],
            "annotations": objects,
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(np.array(results)), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., -1]
    return precision[precision >= 0].mean() if precision.max() >= 0 else -1


def messy(seed, images=7):
    """Crowds, scores tied within and across images, images with nothing, and rare classes."""
    rng, split = np.random.default_rng(seed), shapes.generate("val", images)
    samples, found = [], []
    for sample in split.samples:
        picks = rng.integers(len(sample.labels), size=rng.choice([0, 5, 14, 14, 330]))
        boxes = sample.xywh[picks] * rng.uniform(0.93, 1.07, (len(picks), 4))
        labels = sample.labels[picks] * (rng.random(len(picks)) < 0.7)
        found.append(as_detections(boxes, rng.integers(1, 5, len(picks)) / 4, labels))
        kept = slice(rng.choice([0, 1, 99, 99]) if samples else 99)
        crowds = rng.random(len(sample.labels)) < (0.2 if samples else 0)
        fields = {name: getattr(sample, name)[kept] for name in ("xywh", "labels", "areas")}
        samples.append(replace(sample, **fields, crowds=crowds[kept]))
    return replace(split, samples=samples), found


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_a_draw_equals_pycocotools_on_that_resample(seed):
    split, found = messy(seed)
    counts = resamples(len(found), draws=40)[seed % 37 :][:3]
    order = np.argsort(split.hashes)
    expected = [pycocotools_map(split, found, np.repeat(order, each)) for each in counts]
    ordered = replace(split, samples=[split.samples[index] for index in order])
    maps = resampled_maps(match(ordered, [found[index] for index in order]), counts)
    assert maps == pytest.approx([each for each in expected if each >= 0], abs=1e-12)


def test_a_profile_keeps_the_draws_and_each_classs_ap():
    split, found = messy(1, images=12)
    assessed, order = assess(split, found), np.argsort(split.hashes)
    last = pycocotools_map(split, found, np.repeat(order, resamples(12)[-1]))
    assert (len(assessed.detail.draws), assessed.detail.draws[-1]) == (1000, round(last, 7))
    for name, scored in assessed.detail.classes.items():
        label = split.classes.index(name)
        assert scored.ap == pytest.approx(pycocotools_map(split, found, range(12), [label]))
        assert scored.objects == sum((s.labels[~s.crowds] == label).sum() for s in split.samples)


def test_draws_pair_up_under_other_names_and_orders_but_not_other_labels():
    split, found = messy(2)
    last = len(split.classes) - 1
    samples = [
        replace(each, id=f"x{9 - each.id}", labels=last - each.labels) for each in split.samples
    ]
    renamed = replace(split, samples=samples[::-1], classes=split.classes[::-1])
    turned = [replace(each, labels=last - each.labels) for each in found[::-1]]
    ours, theirs = assess(split, found).detail, assess(renamed, turned).detail
    assert (ours.truth, ours.examples) == (theirs.truth, theirs.examples)
    assert ours.draws == pytest.approx(theirs.draws, abs=2e-7)

    first, *rest = split.samples
    moved = replace(split, samples=[replace(first, xywh=first.xywh + 1), *rest])
    assert assess(moved, found).detail.truth != ours.truth


def test_an_engine_that_finds_nothing_is_assessed():
    assessed = assess(shapes.generate("val", 3), [as_detections([], [], [])] * 3)
    assert (assessed.best_f1, set(assessed.detail.draws)) == (None, {0})
