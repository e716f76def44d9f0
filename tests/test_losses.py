import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

from edgedet.catalog import ASSIGNERS, BOX_LOSSES, LOSSES
from edgedet.recipe import Recipe
from edgedet.training.assigners import BACKGROUND, IGNORED, Pairs
from edgedet.training.criterion import Criterion, centerness
from edgedet.training.losses import giou_loss
from tests import effdet_oracle
from tests.scenes import (
    DENSE_HEADS,
    DENSE_PRESETS,
    head_and_pyramid,
    padded,
    random_predictions,
    random_targets,
    recipe_for,
)
from tests.support import random_boxes

DESIGNS = [
    *({"assigner": name} for name in ASSIGNERS.parts),
    *({"loss": name} for name in LOSSES.parts),
    *({"preset": name} for name in DENSE_PRESETS),
    *({"head": head, "box_loss": name} for head in DENSE_HEADS for name in BOX_LOSSES.parts),
    {"loss": "focal", "gamma": 0.5},
]
SCENES = {
    "empty": [],
    "two pixels between points": [[15, 15, 17, 17]],
    "crowded": random_boxes(np.random.default_rng(0), 500, extent=80),
}


def named(options):
    return " ".join(map(str, options.values()))


def class_loss(logit, wanted, **options):
    loss = Recipe.of(**options).make("loss")
    return loss(torch.tensor([[[logit]]]), torch.tensor([[[wanted]]]), None).item()


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("design", DESIGNS, ids=named)
def test_gradients_are_finite(design, scene):
    recipe = recipe_for(**design)
    torch.manual_seed(0)
    head, pyramid = head_and_pyramid(recipe, batch=2)
    predictions = head.decoder(recipe.anchor_factor)(head(pyramid))
    targets = padded([SCENES[scene], []], np.random.default_rng(0))
    loss = Criterion(recipe)(predictions, targets)
    loss.backward()

    assert loss.isfinite() and all(each.grad.isfinite().all() for each in head.parameters())
    moves_boxes = any(each.grad.any() for each in head.offsets.parameters())
    if scene != "two pixels between points" or recipe.assigner == "tal":
        assert moves_boxes == (scene != "empty")


@pytest.mark.parametrize("assigner", ASSIGNERS.parts)
def test_predictions_that_diverged_give_a_loss_that_says_so(assigner):
    recipe = recipe_for(assigner=assigner)
    predictions = random_predictions(recipe, 0, batch=2)
    predictions.scores[0, 0] = math.nan
    assert Criterion(recipe)(predictions, random_targets(1, batch=2)).isnan()


def test_known_values():
    assert class_loss(0.0, 1.0, loss="focal") == pytest.approx(0.0433, abs=1e-4)
    assert class_loss(0.0, 0.0, loss="focal") == pytest.approx(0.1300, abs=1e-4)
    assert class_loss(0.0, 0.0, loss="ce") == pytest.approx(math.log(2))
    assert class_loss(0.0, 1.0, loss="balanced-ce") == pytest.approx(0.75 * math.log(2))
    assert class_loss(0.0, 0.0, loss="balanced-ce", alpha=0.9) == pytest.approx(0.1 * math.log(2))
    assert class_loss(0.0, 0.8, loss="quality-focal") == pytest.approx(0.09 * math.log(2))
    apart = giou_loss(torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 1, 3, 3]))
    assert apart == pytest.approx(1.0794, abs=1e-4)
    points = torch.tensor([[4.0, 2], [1, 2], [-1, -1]])
    assert centerness(points, torch.tensor([0.0, 0, 8, 4])).tolist() == pytest.approx(
        [1, 7**-0.5, 0]
    )


@given(st.floats(-30, 30), st.sampled_from([0.0, 1.0]), st.floats(0.01, 0.99), st.floats(0, 5))
def test_focal_losses_equal_torchvisions(logit, wanted, alpha, gamma):
    def theirs(**options):
        tensors = (torch.tensor(each, dtype=torch.float64) for each in (logit, wanted))
        return pytest.approx(ops.sigmoid_focal_loss(*tensors, **options).item(), 1e-4, 1e-6)

    options = {"alpha": alpha, "gamma": gamma}
    assert class_loss(logit, wanted, loss="focal", **options) == theirs(**options)
    assert class_loss(logit, wanted, loss="quality-focal") == theirs(alpha=-1, gamma=2)


def test_ohem_keeps_three_negatives_a_positive_within_each_image():
    logits = torch.arange(7.0).expand(3, 7)[..., None]
    matches = torch.full((3, 7), BACKGROUND)
    matches[0, [0, 6]] = torch.tensor([0, IGNORED])
    matches[1, :3] = 0
    losses = Recipe(loss="ohem").make("loss")(logits, (matches >= 0).float()[..., None], matches)
    assert [row.nonzero()[:, 0].tolist() for row in losses] == [[0, 3, 4, 5], [*range(7)], []]


@pytest.mark.parametrize("preset", DENSE_PRESETS)
def test_each_presets_objective_is_its_papers(preset):
    recipe = recipe_for(preset=preset, anchor_scale=4)
    seen, targets = random_predictions(recipe, 1, batch=4), random_targets(1, batch=4)
    seen = seen._replace(boxes=seen.boxes + torch.tensor([-6.0, -6, 6, 6]))
    criterion = Criterion(recipe)
    assignment = criterion.assigner(seen, targets)
    image, box, prior = Pairs.matched(assignment.matches)
    count, truth, found = len(box), targets.boxes[image, box], seen.boxes[image, prior]

    wanted = torch.zeros_like(seen.logits)
    wanted[image, prior, targets.labels[image, box]] = 1
    focal = ops.sigmoid_focal_loss(seen.logits, wanted, gamma=1.5 if "d0" in preset else 2)
    giou = ops.generalized_box_iou_loss(found, truth)
    overlap, central = (
        ops.box_iou(found, truth).diag(),
        centerness(seen.priors.points[prior], truth),
    )
    offsets = seen.offsets[image, prior]
    deltas = BoxCoder((1, 1, 1, 1)).encode_single(truth, seen.priors.boxes[prior])

    def branch(wanted):
        return functional.binary_cross_entropy_with_logits(seen.quality[image, prior], wanted)

    def every_pair():
        image, box, prior = assignment.regressed
        return ops.generalized_box_iou_loss(seen.boxes[image, prior], targets.boxes[image, box])

    rest = {
        "retinanet": lambda: (offsets - deltas).abs().sum() / count,
        "fcos": lambda: giou @ central / central.sum() + branch(central),
        "atss": lambda: 2 * giou @ central / central.sum() + branch(central),
        "paa": lambda: 1.3 * giou @ overlap / overlap.sum() + 0.5 * branch(overlap),
        "ota": lambda: 2 * giou.mean() + 0.5 * branch(overlap),
        "yolof": lambda: every_pair().sum() / count,
        "efficientdet-d0": lambda: 50 * effdet_oracle.box_loss(offsets, deltas, count, delta=0.1),
    }[preset]()
    assert count > 10
    expected = focal[assignment.matches != IGNORED].sum() / count + rest
    assert criterion(seen, targets).item() == pytest.approx(expected.item(), rel=1e-4)
