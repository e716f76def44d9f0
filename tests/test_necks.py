from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from edgedet.catalog import NECKS
from edgedet.designs.compose import Request
from edgedet.models.backbone import Backbone
from edgedet.models.features import Level
from edgedet.models.necks.augfpn import average_pool
from edgedet.models.necks.dla import DLAUp
from edgedet.models.necks.layers import group_norm
from tests import effdet_oracle
from tests.support import copy_weights, count_parameters, shaken

RESNET50 = [Level(256, 4), Level(512, 8), Level(1024, 16), Level(2048, 32)]
EFFICIENTNET = [Level(24, 4), Level(40, 8), Level(112, 16), Level(320, 32)]
PYRAMIDS = [name for name, part in NECKS.parts.items() if "single-level" not in part.traits]


def build(name, backbone, width, levels, **options):
    """A neck, and the backbone's levels that it reads."""
    recipe = Request.of({"neck": name, "levels": levels, **options}).design().recipe
    inputs = [each for each in backbone if each.stride in recipe.strides]
    return recipe.make("neck", inputs, width, recipe.strides), inputs


def maps(levels, height=128, width=256):
    torch.manual_seed(0)
    return [torch.randn(2, c, -(-height // s), -(-width // s)) for c, s in levels]


@pytest.mark.parametrize(
    ("name", "backbone", "width", "levels", "options", "parameters"),
    [
        ("none", RESNET50, 256, "3-7", {}, 2_098_432),
        ("fpn", RESNET50, 256, "3-5", {}, 2_688_512),
        ("fpn", RESNET50, 256, "2-5", {}, 3_344_384),
        ("fpn", RESNET50, 256, "3-7", {}, 3_868_672),
        ("fpn", RESNET50, 256, "3-7", {"p6_from": "c5"}, 7_997_440),
        ("unet", RESNET50, 256, "3-7", {}, 8_129_792),
        ("panet", RESNET50, 256, "3-7", {}, 6_228_992 + 10 * 512),
        ("panet", RESNET50, 256, "2-5", {}, 6_884_864 + 14 * 512),
        ("bifpn", RESNET50, 64, "3-7", {}, 675_001),
        ("bifpn", EFFICIENTNET, 64, "3-7", {}, 196_281),
        ("bifpn", EFFICIENTNET, 64, "3-7", {"repeats": 4}, 196_281 + 38_931),
        ("augfpn", RESNET50, 256, "3-7", {}, 3_868_672 + 1_777_411),
        ("dilated", RESNET50, 512, "P5", {}, 4_531_200),
    ],
)
def test_published_parameter_counts(name, backbone, width, levels, options, parameters):
    assert count_parameters(build(name, backbone, width, levels, **options)[0]) == parameters


def test_dlas_published_parameter_counts():
    backbone = Backbone("dla34", [4, 8, 16, 32], (64, 64), weights=False)
    channels = [level.channels for level in backbone.levels]
    assert count_parameters(backbone) == 15_229_104
    assert count_parameters(DLAUp(channels)) == 2_225_920
    assert count_parameters(DLAUp(channels[1:])) == 1_976_320


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [(name, *levels) for name in PYRAMIDS for levels in [(3, 5), (2, 7), (4, 6)]]
    + [("dilated", 5, 5), ("none", 5, 5)],
)
def test_every_neck_takes_odd_maps_and_uses_all_its_weights(name, first, last):
    neck, inputs = build(name, EFFICIENTNET, 20, (first, last))
    pyramid = neck(maps(inputs, 200, 296))
    expected = maps([Level(20, 2**level) for level in range(first, last + 1)], 200, 296)
    assert [each.shape for each in pyramid] == [each.shape for each in expected]
    sum(each.square().sum() for each in pyramid).backward()
    assert all(each.grad is not None for each in neck.parameters())


@pytest.mark.parametrize("name", PYRAMIDS)
def test_every_neck_takes_the_uneven_maps_of_an_unpadded_backbone(name):
    neck, levels = build(name, EFFICIENTNET, 32, "3-5")
    sides = (25, 12, 5)  # Inception's at 224 px
    inputs = [torch.randn(2, c, s, s) for (c, _), s in zip(levels, sides, strict=True)]
    assert tuple(each.shape[-1] for each in neck(inputs)) == sides


@pytest.mark.parametrize(("p6_from", "channels"), [("p5", 32), ("c5", 320)])
def test_fpn_equals_torchvision(p6_from, channels):
    ours, levels = build("fpn", EFFICIENTNET, 32, "3-7", p6_from=p6_from)
    theirs = FeaturePyramidNetwork([40, 112, 320], 32, LastLevelP6P7(channels, 32))
    copy_weights(ours, theirs)
    inputs = maps(levels, 200, 296)
    expected = theirs(OrderedDict(zip("abc", inputs, strict=True))).values()
    torch.testing.assert_close(ours(inputs), list(expected))


def test_bifpn_equals_effdet():
    config = effdet_oracle.get_efficientdet_config("tf_efficientdet_d0")
    config.update({"image_size": (128, 256), "pad_type": ""})
    ours, levels = build("bifpn", EFFICIENTNET, 64, "3-7")
    info = [{"num_chs": channels, "reduction": stride} for channels, stride in levels]
    theirs = shaken(effdet_oracle.BiFpn(config, info)).eval()

    copy_weights(ours.extra, theirs.resample["3"])
    for layer, cell in zip(ours.layers, theirs.cell, strict=True):
        for node, source in zip([*layer.top_down[::-1], *layer.bottom_up], cell.fnode, strict=True):
            node.weights.data = source.combine.edge_weights.data
            copy_weights(nn.Sequential(node.depthwise, node.pointwise), source.after_combine)
    first, nodes = ours.layers[0], theirs.cell[0].fnode
    for level in range(3):
        copy_weights(first.top_down_edges[level], nodes[3 - level].combine.resample[str(level)])
    for level in (1, 2):
        copy_weights(
            first.bottom_up_edges[level - 1], nodes[3 + level].combine.resample[str(level)]
        )

    inputs = maps(levels)
    torch.testing.assert_close(ours.eval()(inputs), theirs(list(inputs)), atol=1e-4, rtol=1e-4)


def test_panet_passes_its_outputs_upward_not_its_sums():
    neck, levels = build("panet", EFFICIENTNET, 32, "3-5")
    inputs = maps(levels)
    (p3, _, p5), (n3, n4, n5) = neck.fpn(inputs), neck(inputs)
    torch.testing.assert_close(n3, p3)
    torch.testing.assert_close(n5, neck.outputs[1](p5 + neck.downsamples[1](n4)))


def test_group_norm_has_the_papers_groups_where_the_width_allows():
    widths = (256, 64, 32, 88, 17)
    assert [group_norm(width).num_groups for width in widths] == [32, 32, 16, 22, 1]


@pytest.mark.parametrize(("sides", "bins"), [((10, 13), (3, 2)), ((25, 7), (7, 1))])
def test_pooling_by_a_product_equals_adaptive_pooling(sides, bins):
    features = torch.randn(2, 3, *sides)
    expected = functional.adaptive_avg_pool2d(features, bins)
    torch.testing.assert_close(average_pool(features, *bins), expected)


def test_augfpn_adds_its_context_to_the_top_lateral_and_to_p6():
    ours, levels = build("augfpn", EFFICIENTNET, 32, "3-7")
    *_, c5 = inputs = maps(levels, 320, 448)
    contexts = [
        nn.UpsamplingBilinear2d((10, 14))(project(functional.adaptive_avg_pool2d(c5, size)))
        for project, size in zip(ours.contexts, [(1, 1), (2, 2), (3, 4)], strict=True)
    ]
    gates = ours.fusion.gates[:-1](torch.cat(contexts, 1)).sigmoid()
    residual = torch.einsum("bnhw,nbchw->bchw", gates, torch.stack(contexts))

    *_, p5, p6, p7 = ours(inputs)
    to_p6, to_p7 = ours.extra.convs
    torch.testing.assert_close(p5, ours.outputs[2](ours.laterals[2](c5) + residual))
    torch.testing.assert_close(p6, to_p6(p5) + functional.adaptive_avg_pool2d(residual, 1))
    torch.testing.assert_close(p7, to_p7(p6.relu()))


def test_dlas_upsampling_starts_as_bilinear():
    (lift,) = DLAUp([8, 8]).passes[0].lifts
    features = torch.randn(1, 8, 5, 6)
    expected = functional.interpolate(features, scale_factor=2, mode="bilinear")
    torch.testing.assert_close(lift(features)[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1])


def test_the_dilated_encoder_sees_21_cells_each_way():
    neck, _ = build("dilated", EFFICIENTNET, 256, "P5")
    torch.manual_seed(0)
    features = torch.randn(1, 320, 1, 61, requires_grad=True)
    (output,) = neck.eval()([features])
    output[..., 30].sum().backward()
    seen = features.grad.abs().sum((0, 1, 2)).nonzero()
    assert (seen.min(), seen.max(), bool(output.min() < 0)) == (30 - 21, 30 + 21, True)
