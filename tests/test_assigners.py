import numpy as np
import ot
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torchvision import ops
from torchvision.models.detection._utils import Matcher

from edgedet.catalog import ASSIGNERS
from edgedet.training.assigners import BACKGROUND
from edgedet.training.assigners.max_iou import MaxIou
from edgedet.training.assigners.mixture import fit_two_gaussians
from edgedet.training.assigners.sinkhorn import sinkhorn
from tests import plain_assigners as plain
from tests.scenes import padded, random_predictions, random_targets, recipe_for

SEEDS = st.integers(0, 2**32 - 1)


def each_image(predictions, targets):
    """Those that have boxes, without their padding."""
    for row, real in enumerate(targets.real):
        if real.any():
            own = {name: getattr(predictions, name)[row] for name in ("boxes", "scores", "logits")}
            yield row, (predictions._replace(**own), *(each[row, real] for each in targets))


@pytest.mark.parametrize(
    ("name", "head"),
    [(name, None) for name in ASSIGNERS.parts]
    + [(name, "retina") for name in ("max-iou", "atss", "paa")],
)
def test_a_batch_gets_what_a_plain_loop_gives_each_image(name, head):
    recipe = recipe_for(assigner=name, head=head, anchor_scale=3)
    one_image = getattr(plain, name.replace("-", "_"))
    positives = 0
    for seed in range(15):
        predictions, targets = random_predictions(recipe, seed, 3), random_targets(seed, 3)
        matches = recipe.make("assigner")(predictions, targets).matches
        for row, image in each_image(predictions, targets):
            assert matches[row].tolist() == one_image(*image).tolist()
        assert (matches[~targets.real.any(1)] == BACKGROUND).all()
        positives += (matches >= 0).sum()
    assert positives > 100


@given(SEEDS)
def test_tal_weighs_as_a_plain_loop_does(seed):
    recipe = recipe_for()
    predictions, targets = random_predictions(recipe, seed, 2), random_targets(seed, 2)
    quality = recipe.make("assigner")(predictions, targets).quality
    for row, image in each_image(predictions, targets):
        torch.testing.assert_close(quality[row], plain.tal_with_quality(*image)[1])


@given(SEEDS, st.sampled_from([(0.5, 0.4), (0.7, 0.3), (0.1, 0.1)]), st.sampled_from([1, 8]))
def test_keep_argmax_equals_torchvision_ties_and_all(seed, thresholds, anchor_scale):
    recipe = recipe_for(head="retina", anchor_scale=anchor_scale)
    predictions, rng = random_predictions(recipe, 0, batch=1), np.random.default_rng(seed)
    # From specks and slivers, which no anchor suits, to boxes larger than the image.
    corners, sides = rng.uniform(0, 80, (30, 2)), 2 ** rng.uniform(1, 8, (30, 2))
    boxes = np.hstack([corners, corners + sides]).round().astype(np.float32)
    boxes[1] = boxes[0]
    overlaps = ops.box_iou(torch.tensor(boxes), predictions.priors.boxes)
    assume(overlaps.amax(1).all())
    (matches,) = MaxIou(*thresholds, "keep-argmax")(predictions, padded([boxes], rng)).matches
    assert matches.tolist() == Matcher(*thresholds, True)(overlaps).tolist()


def test_a_box_that_overlaps_no_anchor_promotes_none():
    predictions = random_predictions(recipe_for(head="retina"), 0, batch=1)
    targets = padded([[[900, 900, 910, 910]]], np.random.default_rng(0))
    assert (MaxIou()(predictions, targets).matches == BACKGROUND).all()


@pytest.mark.parametrize("preset", ["retinanet", "fcos", "atss", "efficientdet-d0"])
def test_no_level_sits_idle_at_320_px(preset):
    recipe = recipe_for(preset=preset, size=320)
    boxes = [[[2, 2, 2 + side, 2 + side]] for side in (15, 30, 60, 110, 220, 316)]
    predictions = random_predictions(recipe, 0, batch=len(boxes))
    matches = recipe.make("assigner")(predictions, padded(boxes, np.random.default_rng(0))).matches
    assert predictions.priors.strides[(matches >= 0).any(0)].unique().tolist() == recipe.strides


@given(SEEDS)
def test_the_mixture_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(2, 45, size=3)
    samples = torch.tensor(rng.gamma(2, rng.uniform(0.1, 3, (3, 1)), (3, 45)))
    present = torch.arange(45) < torch.tensor(counts)[:, None]
    densities = fit_two_gaussians(samples, present)
    for row, count in enumerate(counts):
        own, ours = samples[row, :count], densities[:, row, :count]
        theirs = plain.two_gaussians(own)
        np.testing.assert_allclose(ours.logsumexp(0), theirs.score_samples(own[:, None]), atol=1e-6)
        np.testing.assert_allclose(ours.softmax(0).T, theirs.predict_proba(own[:, None]), atol=1e-6)


@given(SEEDS, st.sampled_from([1, 50]), st.sampled_from([1, 300]))
def test_sinkhorn_equals_pot_iteration_for_iteration(seed, iterations, largest_cost):
    rng = np.random.default_rng(seed)
    costs, supply = rng.uniform(0, largest_cost, (4, 30)), 30 * rng.dirichlet([2] * 4)
    expected = ot.bregman.sinkhorn_log(
        supply, np.ones(30), costs, 0.1, numItermax=iterations, stopThr=0, warn=False
    )
    routes = (costs.ravel(), *np.indices(costs.shape).reshape(2, -1), supply, np.ones(30))
    plan = sinkhorn(*map(torch.tensor, routes), epsilon=0.1, iterations=iterations)
    np.testing.assert_allclose(plan.view(4, 30), expected, atol=1e-9)
