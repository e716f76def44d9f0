"""The assigners against known answers, each scene beside an empty image and under padding."""

import json

import pytest
import torch

from edgedet.models.features import Predictions, Priors
from edgedet.recipe import Recipe
from edgedet.training.assigners import BACKGROUND, Targets
from edgedet.training.assigners.fcos import Fcos
from edgedet.training.assigners.max_iou import MaxIou
from edgedet.training.criterion import Criterion
from tests.support import REFERENCE

pytestmark = pytest.mark.vectors

FOLDER = REFERENCE / "vectors"
SCENES = sorted(path.name for path in FOLDER.glob("scene*.json")) or ["scene_0.json"]


def in_training(name):
    return Criterion(Recipe(assigner=name)).assigner


CASES = {
    "max_iou_retinanet": (in_training("max-iou"), "retina_anchors"),
    "max_iou_retinanet_keep_argmax": (MaxIou(low_quality="keep-argmax"), "retina_anchors"),
    "max_iou_rpn": (MaxIou(0.7, 0.3, "claim", least_iou=0.3), "retina_anchors"),
    "max_iou_rcnn": (MaxIou(0.5, 0.5, low_quality=None), "retina_anchors"),
    "fcos": (Fcos(radius=None), "square_anchors"),
    "fcos_center": (in_training("fcos"), "square_anchors"),
    "fcos_center_small_ranges": (in_training("fcos"), "quarter_squares"),
    "atss": (in_training("atss"), "square_anchors"),
    "simota": (in_training("simota"), "square_anchors"),
    "ota": (in_training("ota"), "square_anchors"),
    "uniform": (in_training("uniform"), "yolof_anchors"),
}


@pytest.fixture(params=SCENES)
def scene(request, reference):
    return json.loads((FOLDER / "priors.json").read_text()) | json.loads(
        (FOLDER / request.param).read_text()
    )


def priors_of(scene, kind):
    counts = scene["points_per_level"]
    points = torch.tensor(scene["points"]).float()
    strides = torch.tensor(scene["strides"]).float().repeat_interleave(torch.tensor(counts))
    if kind == "quarter_squares":
        boxes = torch.cat([points - strides[:, None], points + strides[:, None]], 1)
    else:
        boxes = torch.tensor(scene[kind]).float()
    if kind == "yolof_anchors":
        points, strides = points[strides == 32], strides[strides == 32]
        counts = [len(points)]
    per_cell = len(boxes) // len(points)
    return Priors(
        boxes,
        points.repeat_interleave(per_cell, 0),
        strides.repeat_interleave(per_cell),
        tuple(count * per_cell for count in counts),
        per_cell,
    )


def batch_of(scene, kind):
    priors = priors_of(scene, kind)
    predicted = {"yolof_anchors": "yolof_pred_boxes", "retina_anchors": kind}.get(
        kind, "pred_boxes"
    )
    boxes, scores = (
        torch.tensor(scene[key]).float().expand(2, -1, -1) for key in (predicted, "pred_scores")
    )
    count = len(scene["gt_labels"])
    targets = Targets(torch.zeros(2, count + 2, 4), torch.full((2, count + 2), BACKGROUND))
    targets.boxes[1, :count] = torch.tensor(scene["gt_boxes"])
    targets.labels[1, :count] = torch.tensor(scene["gt_labels"])
    return Predictions(boxes, scores, scores.logit(), None, priors, None), targets


@pytest.mark.parametrize("case", CASES)
def test_matches(scene, case):
    assigner, kind = CASES[case]
    empty, matches = assigner(*batch_of(scene, kind)).matches.tolist()
    assert matches == scene["expected"][case]
    assert set(empty) == {BACKGROUND}


def test_uniform_pairs(scene):
    pairs = in_training("uniform")(*batch_of(scene, "yolof_anchors")).regressed
    found = sorted(torch.stack([pairs.prior, pairs.box], 1).tolist())
    assert found == scene["expected"]["uniform_pairs"]


def test_paa_selection(scene):
    predictions, targets = batch_of(scene, "square_anchors")
    first, losses = (torch.tensor([scene[key]] * 2) for key in ("paa_match", "paa_loss"))
    first[0] = BACKGROUND
    _, matches = in_training("paa").select(first, losses, predictions.priors, targets).tolist()
    assert matches == scene["expected"]["paa"]


def test_no_case_is_left_out(scene):
    assert set(scene["expected"]) <= {*CASES, "uniform_pairs", "paa"}
