import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from edgedet.models.features import Level, Predictions
from edgedet.models.heads.lite import LiteHead
from edgedet.recipe import Recipe
from edgedet.training.assigners import BACKGROUND, Targets
from edgedet.training.assigners.tal import TaskAligned
from edgedet.training.criterion import Criterion
from edgedet.training.losses import giou_loss, quality_focal
from tests.support import random_boxes


def predict(seed, batch):
    torch.manual_seed(seed)
    maps = [
        (torch.randn(batch, 3, 96 // s, 128 // s), 0.3 * torch.randn(batch, 4, 96 // s, 128 // s))
        for s in (8, 16, 32)
    ]
    return LiteHead([Level(8, s) for s in (8, 16, 32)], 3).decoder()(maps)


def padded(boxes_by_image, rng):
    most = max(1, *map(len, boxes_by_image))
    boxes = torch.zeros(len(boxes_by_image), most, 4)
    labels = torch.full(boxes.shape[:2], BACKGROUND)
    for row, own in enumerate(boxes_by_image):
        boxes[row, : len(own)] = torch.tensor(own).reshape(-1, 4)
        labels[row, : len(own)] = torch.tensor(rng.integers(3, size=len(own)))
    return Targets(boxes, labels)


def assign_one_box_at_a_time(rule, predicted, scores, points, boxes, labels):
    overlaps = ops.box_iou(boxes, predicted)
    claims, alignments = {}, {}
    for index, (box, label) in enumerate(zip(boxes, labels, strict=True)):
        reach = (box[2:] - box[:2]).clamp(min=8) / 2
        inside = ((points - (box[:2] + box[2:]) / 2).abs() < reach).all(1).nonzero()[:, 0].tolist()
        alignments[index] = scores[:, label] ** rule.alpha * overlaps[index] ** rule.beta
        for point in sorted(inside, key=lambda p: -alignments[index][p])[: rule.top]:
            claims.setdefault(point, []).append(index)
    matches, quality = [BACKGROUND] * len(points), [0.0] * len(points)
    for point, rivals in claims.items():
        matches[point] = max(rivals, key=lambda index: overlaps[index, point])
    for point in claims:
        box = matches[point]
        own = [other for other in claims if matches[other] == box]
        share = alignments[box][point] / alignments[box][own].max()
        quality[point] = float(share * overlaps[box, own].max())
    return matches, quality


@given(st.integers(0, 2**32 - 1))
def test_tal_equals_a_plain_loop(seed):
    rng, rule = np.random.default_rng(seed), TaskAligned()
    counts = rng.integers(0, 7, size=2)
    targets = padded([random_boxes(rng, count, extent=80) for count in counts], rng)
    predictions = predict(seed, batch=2)
    assignment = rule(predictions, targets)

    points = (predictions.priors[:, :2] + predictions.priors[:, 2:]) / 2
    for row, count in enumerate(counts):
        matches, quality = assign_one_box_at_a_time(
            rule,
            predictions.boxes[row],
            predictions.logits[row].sigmoid(),
            points,
            targets.boxes[row, :count],
            targets.labels[row, :count],
        )
        assert assignment.matches[row].tolist() == matches
        assert assignment.quality[row].tolist() == pytest.approx(quality, abs=1e-5)


def test_priors_run_by_level_row_and_column():
    priors = predict(0, batch=1).priors
    assert priors[[0, 1, 16, 192, -1]].tolist() == [
        [0, 0, 8, 8],
        [8, 0, 16, 8],
        [0, 8, 8, 16],
        [0, 0, 16, 16],
        [96, 64, 128, 96],
    ]


@pytest.mark.parametrize(
    "boxes",
    [[], [[15, 15, 17, 17]], random_boxes(np.random.default_rng(0), 500, extent=80)],
    ids=["empty", "two pixels between points", "crowded"],
)
def test_gradients_are_finite_and_every_scene_teaches(boxes):
    outputs = predict(0, batch=1)
    leaves = Predictions(
        outputs.boxes.requires_grad_(), outputs.logits.requires_grad_(), outputs.priors
    )
    Criterion.of(Recipe())(leaves, padded([boxes], np.random.default_rng(0))).backward()
    assert leaves.logits.grad.isfinite().all() and leaves.boxes.grad.isfinite().all()
    assert bool(leaves.boxes.grad.any()) == bool(len(boxes))


@given(st.lists(st.floats(-30, 30, width=32), min_size=1), st.sampled_from([0.0, 1.0]))
def test_quality_focal_is_focal_loss_on_hard_targets(logits, target):
    logits = torch.tensor(logits)
    targets = torch.full_like(logits, target)
    expected = ops.sigmoid_focal_loss(logits, targets, alpha=-1, gamma=2)
    torch.testing.assert_close(quality_focal(logits, targets), expected)


def test_known_loss_values():
    assert quality_focal(torch.tensor(0.0), torch.tensor(0.8)) == pytest.approx(0.09 * math.log(2))
    loss = giou_loss(torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 1, 3, 3]))
    assert loss == pytest.approx(1.0794, abs=1e-4)
