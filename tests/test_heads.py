import pytest
import torch
from torch import nn
from torchvision.models.detection import fcos, retinanet
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator

from edgedet.boxes import sides
from edgedet.catalog import HEADS
from edgedet.designs.compose import Request
from edgedet.models.detector import Detector
from edgedet.models.features import Level
from edgedet.recipe import Recipe
from tests import effdet_oracle
from tests.scenes import CLASSES, head_and_pyramid, random_predictions, recipe_for
from tests.support import copy_weights, count_parameters, shaken


def predict(head, pyramid):
    return head.decoder(1.0)(head(pyramid))


@pytest.mark.parametrize(
    ("head", "width", "levels", "parameters"),
    [("retina", 256, 5, 6_463_220), ("fcos", 256, 5, 4_920_666), ("yolof", 512, 1, 16_120_745)],
)
def test_published_parameter_counts(head, width, levels, parameters):
    built = Recipe(head=head).make("head", [Level(width, 8)] * levels, 80)
    assert count_parameters(built) == parameters


@pytest.mark.parametrize(
    ("preset", "classes", "parameters"),
    [
        ("retinanet", 80, 37_968_692),
        *((name, 80, 32_297_370) for name in ("fcos", "atss", "paa", "ota")),
        ("yolof", 80, 44_159_977),
        ("efficientdet-d0", 90, 3_880_067),
    ],
)
def test_each_preset_has_its_papers_parameters(preset, classes, parameters):
    recipe = Request.of({"preset": preset, "size": 64}).design().recipe
    assert count_parameters(Detector(recipe, classes)) == parameters


def test_retina_equals_torchvision():
    ours, pyramid = head_and_pyramid(recipe_for(preset="retinanet"), batch=2)
    theirs = shaken(retinanet.RetinaNetHead(16, 9, CLASSES))
    copy_weights(ours, theirs)
    found, expected = predict(ours, pyramid), theirs(pyramid)
    torch.testing.assert_close(found.logits, expected["cls_logits"])
    torch.testing.assert_close(found.offsets, expected["bbox_regression"])
    decoded = BoxCoder((1, 1, 1, 1)).decode_single(found.offsets[0], found.priors.boxes)
    torch.testing.assert_close(found.boxes[0], decoded, atol=0.05, rtol=1e-4)


def test_retina_anchors_are_torchvisions_before_rounding():
    priors = predict(*head_and_pyramid(recipe_for(preset="retinanet"), batch=1)).priors
    for boxes, stride in zip(
        priors.boxes.split(priors.per_level), (8, 16, 32, 64, 128), strict=True
    ):
        sizes = [4 * stride * 2 ** (third / 3) for third in range(3)]
        expected = AnchorGenerator().generate_anchors(sizes, [0.5, 1, 2])
        torch.testing.assert_close(boxes[:9] - stride / 2, expected, atol=0.5, rtol=0)


def test_fcos_equals_torchvision_and_scales_each_level():
    ours, pyramid = head_and_pyramid(recipe_for(preset="fcos", width=64), batch=2)
    theirs = shaken(fcos.FCOSHead(64, 1, CLASSES))
    classes, boxes = theirs.classification_head, theirs.regression_head
    for tower, source in ((ours.class_tower, classes.conv), (ours.box_tower, boxes.conv)):
        copy_weights(tower, *source[::3], *source[1::3])
    outputs = nn.ModuleList([ours.logits, ours.offsets, ours.quality])
    copy_weights(outputs, classes.cls_logits, boxes.bbox_reg, boxes.bbox_ctrness)
    ours.scalars.data = torch.tensor([8.0, 16, 32, 64, 128])

    found, expected = predict(ours, pyramid), theirs(pyramid)
    reach = expected["bbox_regression"] * found.priors.strides[:, None] ** 2
    corners = found.priors.points.repeat(1, 2) + reach * torch.tensor([-1, -1, 1, 1])
    torch.testing.assert_close(found.boxes, corners, atol=0.5, rtol=1e-4)
    product = expected["cls_logits"].sigmoid() * expected["bbox_ctrness"].sigmoid()
    torch.testing.assert_close(found.scores, product.sqrt())


def test_the_separable_head_equals_effdet():
    config = effdet_oracle.get_efficientdet_config("tf_efficientdet_d0")
    ours, pyramid = head_and_pyramid(recipe_for(preset="efficientdet-d0", width=64), batch=2)
    theirs = shaken(effdet_oracle.HeadNet(config, CLASSES)).eval()
    copy_weights(nn.ModuleList([ours.class_tower, ours.logits]), theirs)
    torch.testing.assert_close([maps.logits for maps in ours.eval()(pyramid)], theirs(pyramid))


def test_yolof_trains_the_logit_of_its_score_and_limits_its_shifts():
    head, pyramid = head_and_pyramid(recipe_for(preset="yolof"), batch=2)
    (maps,) = head(pyramid)
    wild = maps._make(20 * torch.randn_like(each) for each in maps)
    found = head.decoder(1.0)([wild._replace(offsets=wild.offsets.clamp(-2, 2))])
    torch.testing.assert_close(found.logits.sigmoid(), found.scores)
    assert sides(found.priors.boxes[:5]).tolist() == [
        [each] * 2 for each in (32, 64, 128, 256, 512)
    ]
    shifts = (found.boxes[..., :2] + found.boxes[..., 2:]) / 2 - found.priors.points
    assert shifts.abs().max().item() == pytest.approx(32, abs=0.01)


@pytest.mark.parametrize("name", HEADS.parts)
def test_a_head_is_shared_or_separate_and_uses_all_its_weights(name):
    convolutions = []
    for shared in (True, False):
        head, pyramid = head_and_pyramid(recipe_for(head=name, shared=shared), batch=2)
        sum(each.sum() for maps in head(pyramid) for each in maps if each is not None).backward()
        assert all(each.grad is not None for each in head.parameters())
        norms = [each for each in head.modules() if isinstance(each, nn.BatchNorm2d)]
        assert all(each.num_batches_tracked == 1 for each in norms)
        convolutions.append(sum(isinstance(each, nn.Conv2d) for each in head.modules()))
    assert convolutions[1] == 3 * convolutions[0]


@pytest.mark.parametrize("name", HEADS.parts)
def test_encoding_a_box_gives_offsets_that_decode_to_it(name):
    seen = random_predictions(recipe_for(head=name), 0, batch=1)
    boxes = seen.priors.points.repeat(1, 2) + torch.tensor([-3.0, -9, 20, 5])
    offsets = seen.coding.encode(boxes, seen.priors, torch.arange(len(boxes)))
    torch.testing.assert_close(seen.coding.decode(offsets, seen.priors), boxes, atol=1e-3, rtol=0)


def test_priors_run_by_level_row_and_column():
    priors = random_predictions(recipe_for(), 0, batch=1).priors
    assert priors.per_level == (192, 48, 12)
    assert priors.points[[0, 1, 16, 192, -1]].tolist() == [
        [4, 4],
        [12, 4],
        [4, 12],
        [8, 8],
        [112, 80],
    ]


@pytest.mark.parametrize("head", [name for name in HEADS.parts if name != "rcnn"])
def test_an_untrained_head_gives_no_empty_box(head):
    torch.manual_seed(0)
    options = {"backbone": "test_resnet", "head": head, "size": 64, "width": 32}
    detector = Detector(Request.of(options).design().recipe, CLASSES)
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    assert sides(detector(images).boxes).min() > 0
