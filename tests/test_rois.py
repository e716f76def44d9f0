"""The second stage, against torchvision's."""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision import ops
from torchvision.models.detection import faster_rcnn, roi_heads, rpn
from torchvision.models.detection.image_list import ImageList
from torchvision.ops.poolers import LevelMapper

from edgedet import graph
from edgedet.catalog import POOLERS
from edgedet.designs.compose import Request
from edgedet.models.detector import Detector
from edgedet.models.features import Level
from edgedet.models.rois.align import AlignOnEachLevel, AlignOnOwnLevel
from edgedet.models.rois.head import RoiHead
from edgedet.models.rois.proposals import Proposals, Proposer, exact_nms, unrolled_nms
from edgedet.models.rois.stage import SecondStage
from edgedet.quiet import quietly
from edgedet.recipe import Recipe
from tests.scenes import CLASSES, head_and_pyramid, recipe_for
from tests.support import copy_weights, count_parameters, random_boxes, shaken

STRIDES = [4, 8, 16, 32]
PAPER_LEVELS = [Level(256, stride) for stride in STRIDES]
SIZE = (160, 96)


def scene(seed, width=3):
    """Two images' maps, and RoIs from empty to far larger than the image, on and off it."""
    torch.manual_seed(seed)
    maps = [torch.randn(2, width, SIZE[1] // stride, SIZE[0] // stride) for stride in STRIDES]
    corners, sides = torch.rand(2, 40, 2) * 200 - 50, torch.rand(2, 40, 2) ** 3 * 300
    sides[:, 0] = 0
    return maps, torch.cat([corners, corners + sides], -1)


def torchvision_crops(maps, rois):
    return torch.stack(
        [
            ops.roi_align(each, list(rois), 7, 1 / stride, sampling_ratio=2, aligned=True)
            for each, stride in zip(maps, STRIDES, strict=True)
        ]
    )


def torchvision_crop_by_level(maps, rois, scale):
    levels = LevelMapper(2, 5, canonical_scale=224 * scale)(list(rois))
    return torchvision_crops(maps, rois)[levels, torch.arange(len(levels))]


class BothAlignments(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.each = AlignOnOwnLevel(STRIDES, 0.25), AlignOnEachLevel(STRIDES)

    def forward(self, maps, rois):
        return self.own(maps, rois), *self.each(maps, rois)


def test_the_exported_sampling_equals_roi_align():
    with quietly():
        program = torch.onnx.export(
            BothAlignments().eval(), scene(0), opset_version=graph.OPSET, verbose=False
        )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    for seed in range(20):
        maps, rois = scene(seed)
        feed = {name: each.numpy() for name, each in zip(names, [*maps, rois], strict=True)}
        expected = [torchvision_crop_by_level(maps, rois, 0.25), *torchvision_crops(maps, rois)]
        np.testing.assert_allclose(session.run(None, feed), torch.stack(expected), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_in_training_sampling_and_its_gradient_equal_roi_aligns(seed):
    maps, rois = scene(seed)
    maps, weights = [each.requires_grad_() for each in maps], torch.randn(5, 80, 3, 7, 7)
    expected = [torchvision_crop_by_level(maps, rois, 0.25), *torchvision_crops(maps, rois)]
    ours, theirs = (
        (crops, torch.autograd.grad(crops, maps, weights))
        for crops in map(torch.stack, (BothAlignments().train()(maps, rois), expected))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@given(st.integers(0, 10**6))
def test_unrolled_suppression_equals_greedy_nms(seed):
    rng = np.random.default_rng(seed)
    clusters = random_boxes(rng, 8)[rng.integers(8, size=(1, 2, 100))]
    boxes = torch.tensor(clusters + rng.normal(0, 2, clusters.shape)).float()
    usable = torch.tensor(rng.random((1, 2, 100)) < 0.9)
    assert unrolled_nms(boxes, usable).tolist() == exact_nms(boxes, usable).tolist()


def test_a_chain_too_long_to_settle_loses_no_box_that_nms_keeps():
    boxes = torch.tensor([[[[left, 0, left + 10, 10] for left in range(30)]]]).float()
    usable = torch.ones(1, 1, 30, dtype=torch.bool)
    ours, exact = unrolled_nms(boxes, usable), exact_nms(boxes, usable)
    assert exact.flatten().tolist() == [1, 0] * 15
    assert (ours >= exact).all() and ours[..., :9].equal(exact[..., :9])


@pytest.mark.parametrize("suppression", [unrolled_nms, exact_nms])
@pytest.mark.parametrize(("candidates", "count"), [(100, 50), (20, 1000)])
def test_the_proposal_network_equals_torchvisions(suppression, candidates, count):
    torch.manual_seed(0)
    recipe = recipe_for(preset="faster-rcnn")
    ours, pyramid = head_and_pyramid(recipe, batch=2)
    their_head = shaken(rpn.RPNHead(16, 3))
    copy_weights(ours, their_head)
    predictions = ours.decoder(0.5)(ours(pyramid[:4]))
    found = Proposer(recipe.size, candidates, count, suppression)(predictions)

    theirs = rpn.RegionProposalNetwork(
        lambda *_: [predictions.priors.boxes] * 2,
        their_head,
        *(0.7, 0.3, 256, 0.5),
        pre_nms_top_n={"testing": candidates},
        post_nms_top_n={"testing": count},
        nms_thresh=0.7,
    ).eval()
    maps = dict(enumerate([*pyramid[:4], nn.functional.max_pool2d(pyramid[3], 1, 2)]))
    expected, _ = theirs(ImageList(torch.empty(2), [recipe.size[::-1]] * 2), maps)
    own = [boxes[real] for boxes, real in zip(*found, strict=True)]
    torch.testing.assert_close(own, expected, atol=0.01, rtol=0)


def test_the_roi_head_and_its_detections_equal_torchvisions():
    maps, _ = scene(1, width=16)
    rois = torch.tensor(random_boxes(np.random.default_rng(0), 80)).view(2, 40, 4)
    layers = faster_rcnn.TwoMLPHead(16 * 49, 1024)
    predictor = shaken(faster_rcnn.FastRCNNPredictor(1024, 1 + CLASSES))
    logits, offsets = predictor(layers(torchvision_crop_by_level(maps, rois, 0.25)))
    coder = roi_heads.det_utils.BoxCoder((10, 10, 5, 5))
    boxes = coder.decode(offsets, list(rois)).view(2, 40, -1, 4)[:, :, 1:]
    scores = logits.softmax(1).view(2, 40, -1)[..., 1:]

    # torchvision also predicts a box for the background, which nothing uses.
    for name, values in list(predictor.bbox_pred.named_parameters()):
        setattr(predictor.bbox_pred, name, nn.Parameter(values[4:]))
    head = RoiHead(POOLERS.load("level")([Level(16, each) for each in STRIDES], 0.25), CLASSES)
    copy_weights(head, layers, predictor)
    real = torch.arange(40).expand(2, 40) < 30
    found = SecondStage(head, SIZE, 40).select(Proposals(rois, real), head(maps, rois))

    assert found.scores.shape == (2, 120, CLASSES) and not found.scores[:, 90:].any()
    for image in range(2):
        best, order = scores[image, :30].flatten().sort(descending=True)
        expected = best[:, None] * nn.functional.one_hot(order % CLASSES)
        torch.testing.assert_close(found.scores[image, :90], expected, atol=1e-5, rtol=0)
        wanted = boxes[image].flatten(0, 1)[order]
        torch.testing.assert_close(found.boxes[image, :90], wanted, atol=0.01, rtol=0)


@pytest.mark.parametrize(("pooler", "levels_read"), [("level", 1), ("adaptive", 4), ("soft", 4)])
def test_which_levels_an_roi_reads(pooler, levels_read):
    maps = [each.requires_grad_() for each in scene(0, width=8)[0]]
    built = POOLERS.load(pooler)([Level(8, each) for each in STRIDES], 0.25)
    vectors = built(maps, torch.tensor([[[20.0, 20, 60, 60]]] * 2))
    assert vectors.shape == (2, 1024)
    gradients = torch.autograd.grad(vectors.square().sum(), maps)
    assert sum(bool(each.any()) for each in gradients) == levels_read


def test_published_parameter_counts():
    def roi_head(pooler):
        head = RoiHead(POOLERS.load(pooler)(PAPER_LEVELS, 1), 80)
        norms = [each for each in head.modules() if isinstance(each, nn.GroupNorm)]
        return count_parameters(head) - sum(map(count_parameters, norms))

    def detector(preset):
        return Detector(Request.of({"preset": preset, "size": 64}).design().recipe, 80)

    assert count_parameters(Recipe(head="rcnn").make("head", PAPER_LEVELS, 80)) == 593_935
    assert roi_head("level") == 14_306_705
    assert roi_head("adaptive") - roi_head("level") == 38_538_240
    assert roi_head("soft") - roi_head("level") == 271_620
    faster = detector("faster-rcnn")
    assert (count_parameters(faster), count_parameters(faster.neck)) == (41_753_056, 3_344_384)
    panet = detector("panet")
    assert (count_parameters(panet), count_parameters(panet.neck)) == (
        83_849_184,
        6_884_864 + 14 * 512,
    )
    assert count_parameters(detector("augfpn")) == 41_753_056 + 1_777_411 + 271_620
