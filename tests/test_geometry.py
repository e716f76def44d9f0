import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from edgedet.boxes import giou, iou
from edgedet.manifest import Postprocessing, Preprocessing
from edgedet.postprocess import select
from edgedet.preprocess import Placement, blank_batch, letterbox
from tests.support import random_boxes

seeds = st.integers(0, 2**32 - 1)
UNSCALED = Placement((200, 200), (200, 200))


@given(seeds)
def test_overlaps_equal_torchvision_in_numpy_and_torch(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 7), random_boxes(rng, 5)
    for ours, theirs in ((iou, ops.box_iou), (giou, ops.generalized_box_iou)):
        expected = theirs(torch.tensor(a), torch.tensor(b))
        np.testing.assert_allclose(ours(a[:, None], b), expected, atol=1e-6)
        torch.testing.assert_close(ours(torch.tensor(a)[:, None], torch.tensor(b)), expected)


@given(st.integers(40, 900), st.integers(40, 900), st.sampled_from([(320, 320), (256, 128)]))
def test_a_rectangle_found_in_the_input_maps_back_onto_itself(width, height, size):
    rule = Preprocessing(size=size)
    box = [width // 4, height // 3, 3 * width // 4, height]
    image = np.zeros((height, width, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2], 0] = 255
    canvas = blank_batch(1, rule)[0]
    canvas[:] = 255  # what an earlier image left behind

    placement = letterbox(image, canvas, rule)

    rows, columns = np.nonzero(canvas[..., 0] > 127)
    seen = np.float32([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    np.testing.assert_allclose(placement.to_original(seen)[0], box, atol=1 / placement.scale.min())
    assert (canvas[..., 1] == 114).sum() == np.prod(size) - np.prod(placement.resized)


def test_a_sliver_of_an_image_keeps_one_row():
    rule = Preprocessing(size=64)
    placement = letterbox(np.zeros((1, 5000, 3), np.uint8), blank_batch(1, rule)[0], rule)
    assert placement.resized == (64, 1)


@given(
    seeds,
    st.sampled_from([0.0, 0.3, 0.9, 1.0]),
    st.sampled_from([20, 1000]),
    st.sampled_from([3, 40, 100]),
)
def test_selection_equals_torchvision(seed, threshold, candidates, most):
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, 120, extent=rng.choice([3, 100]))  # crowded or sparse
    scores = ((rng.permutation(360) + 1) / 361).astype(np.float32).reshape(120, 3)

    found = select(
        boxes,
        scores,
        UNSCALED,
        Postprocessing(candidates=candidates, max_detections=most),
        threshold,
    )

    best, pairs = torch.tensor(scores).flatten().topk(min(candidates, 360))
    best, pairs = best[best > threshold], pairs[best > threshold]
    kept = ops.batched_nms(torch.tensor(boxes)[pairs // 3], best, pairs % 3, 0.6)[:most]
    np.testing.assert_array_equal(found.scores, best[kept])
    np.testing.assert_array_equal(found.labels, pairs[kept] % 3)
    np.testing.assert_array_equal(found.boxes, boxes[pairs[kept].numpy() // 3])


@given(seeds, st.sampled_from([0.0, 0.9, 1.0]), st.sampled_from([1, 5]))
def test_with_one_label_a_box_has_only_its_best_class(seed, threshold, classes):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 40, extent=30), rng.random((40, classes), np.float32)
    rule = Postprocessing(labels_per_box="one", nms_iou=None)
    found = select(boxes, scores, UNSCALED, rule, threshold)
    best, labels = torch.tensor(scores).max(1)
    rows = [row for row in best.argsort(descending=True).tolist() if best[row] > threshold]
    np.testing.assert_array_equal(found.labels, labels[rows])
    np.testing.assert_array_equal(found.boxes, boxes[rows])


@given(seeds)
def test_voting_moves_each_survivor_to_the_mean_of_its_class_around_it(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 40, extent=30), rng.random((40, 2), np.float32)
    plain, voted = (
        select(boxes, scores, UNSCALED, Postprocessing(score_voting=each), 0.3)
        for each in (False, True)
    )
    np.testing.assert_array_equal(voted.scores, plain.scores)
    overlaps = ops.box_iou(torch.tensor(plain.boxes), torch.tensor(boxes)).numpy()
    for box, label, overlap in zip(voted.boxes, plain.labels, overlaps, strict=True):
        votes = (scores[:, label] > 0.3) & (overlap > 0.01)
        weights = votes * scores[:, label] * np.exp(-((1 - overlap) ** 2) / 0.025)
        np.testing.assert_allclose(box, np.average(boxes, 0, weights), atol=1e-3)


@pytest.mark.parametrize("box", [[210, 10, 250, 50], [50, 50, 10, 10], [np.nan, 0, 9, 9]])
@pytest.mark.parametrize("voting", [False, True])
def test_boxes_in_the_padding_or_inside_out_are_dropped(box, voting):
    boxes, scores = np.float32([box, [-5, 190, 30, 230]]), np.float32([[0.9], [0.8]])
    found = select(boxes, scores, UNSCALED, Postprocessing(score_voting=voting), 0.1)
    assert found.boxes.tolist() == [[0, 190, 30, 200]]
