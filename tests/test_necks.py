from collections import OrderedDict

import effdet
import pytest
import torch
from torch import nn
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from edgedet import InputError
from edgedet.catalog import NECKS
from edgedet.models.features import Level

RESNET50 = [Level(512, 8), Level(1024, 16), Level(2048, 32)]
EFFICIENTNET = [Level(40, 8), Level(112, 16), Level(320, 32)]
P3_TO_P5, P3_TO_P7 = (8, 16, 32), (8, 16, 32, 64, 128)


def maps(levels, height=128, width=256):
    torch.manual_seed(0)
    return [torch.randn(2, c, -(-height // s), -(-width // s)) for c, s in levels]


@pytest.mark.parametrize(
    ("name", "inputs", "width", "strides", "parameters"),
    [
        ("none", RESNET50, 256, P3_TO_P7, 2_098_432),
        ("fpn", RESNET50, 256, P3_TO_P5, 2_688_512),
        ("fpn", RESNET50, 256, P3_TO_P7, 3_868_672),
        ("panet", RESNET50, 256, P3_TO_P7, 6_228_992 + 10 * 512),
        ("bifpn", RESNET50, 64, P3_TO_P7, 675_001),
        ("bifpn", EFFICIENTNET, 64, P3_TO_P7, 196_281),
    ],
)
def test_published_parameter_counts(name, inputs, width, strides, parameters):
    neck = NECKS.load(name)(inputs, width, strides)
    assert sum(each.numel() for each in neck.parameters()) == parameters


@pytest.mark.parametrize("strides", [P3_TO_P5, P3_TO_P7])
@pytest.mark.parametrize("name", NECKS.parts)
def test_every_neck_takes_odd_maps_and_uses_all_its_weights(name, strides):
    neck = NECKS.load(name)(EFFICIENTNET, 32, strides)
    pyramid = neck(maps(EFFICIENTNET, 200, 296))
    assert [each.shape for each in pyramid] == [
        each.shape for each in maps([Level(32, stride) for stride in strides], 200, 296)
    ]
    sum(each.square().sum() for each in pyramid).backward()
    assert all(each.grad is not None for each in neck.parameters())


@pytest.mark.parametrize("name", NECKS.parts)
def test_every_neck_takes_the_uneven_maps_of_an_unpadded_backbone(name):
    sides = (25, 12, 5)  # Inception's at 224 px
    inputs = [torch.randn(2, c, s, s) for (c, _), s in zip(EFFICIENTNET, sides, strict=True)]
    pyramid = NECKS.load(name)(EFFICIENTNET, 32, P3_TO_P5)(inputs)
    assert tuple(each.shape[-1] for each in pyramid) == sides


def test_fpn_equals_torchvision():
    ours = NECKS.load("fpn")(EFFICIENTNET, 32, P3_TO_P7)
    theirs = FeaturePyramidNetwork([40, 112, 320], 32, LastLevelP6P7(32, 32))
    ours.load_state_dict(dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True)))
    inputs = maps(EFFICIENTNET, 200, 296)
    expected = theirs(OrderedDict(zip("abc", inputs, strict=True))).values()
    torch.testing.assert_close(ours(inputs), list(expected))


def test_bifpn_equals_effdet():
    config = effdet.get_efficientdet_config("tf_efficientdet_d0")
    config.update({"image_size": (128, 256), "pad_type": ""})
    info = [{"num_chs": channels, "reduction": stride} for channels, stride in EFFICIENTNET]
    theirs = effdet.efficientdet.BiFpn(config, info).eval()
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    ours = NECKS.load("bifpn")(EFFICIENTNET, 64, P3_TO_P7).eval()

    def copy(target, *sources):
        values = [value for source in sources for value in source.state_dict().values()]
        target.load_state_dict(dict(zip(target.state_dict(), values, strict=True)))

    copy(ours.extra, theirs.resample["3"])
    for layer, cell in zip(ours.layers, theirs.cell, strict=True):
        for node, source in zip([*layer.top_down[::-1], *layer.bottom_up], cell.fnode, strict=True):
            node.weights.data = source.combine.edge_weights.data
            copy(nn.Sequential(node.depthwise, node.pointwise), source.after_combine)
    first, nodes = ours.layers[0], theirs.cell[0].fnode
    for level in range(3):
        copy(first.top_down_edges[level], nodes[3 - level].combine.resample[str(level)])
    for level in (1, 2):
        copy(first.bottom_up_edges[level - 1], nodes[3 + level].combine.resample[str(level)])

    inputs = maps(EFFICIENTNET)
    torch.testing.assert_close(ours(inputs), theirs(list(inputs)), atol=1e-4, rtol=1e-4)


def test_panet_passes_its_outputs_upward_not_its_sums():
    neck = NECKS.load("panet")(EFFICIENTNET, 32, P3_TO_P5)
    inputs = maps(EFFICIENTNET)
    (p3, _, p5), (n3, n4, n5) = neck.fpn(inputs), neck(inputs)
    torch.testing.assert_close(n3, p3)
    torch.testing.assert_close(n5, neck.outputs[1](p5 + neck.downsamples[1](n4)))


def test_panet_refuses_a_width_that_groupnorm_cannot_split():
    with pytest.raises(InputError, match="multiple of 32"):
        NECKS.load("panet")(EFFICIENTNET, 48, P3_TO_P5)
