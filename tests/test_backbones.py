import pytest
import timm
import torch
from safetensors.torch import save_file

from edgedet import EdgedetError, InputError
from edgedet.models.backbone import Backbone
from tests.support import cut_off

STRIDES = (8, 16, 32)


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("mobilenetv4_conv_small.e2400_r224_in1k", [64, 96, 128]),
        ("mobilenetv3_large_100.ra_in1k", [40, 112, 160]),
        ("efficientnet_b0.ra_in1k", [40, 112, 320]),
        ("resnet18.a1_in1k", [128, 256, 512]),
        ("dla34", [128, 256, 512]),
        ("convnext_atto", [80, 160, 320]),
        ("swin_tiny_patch4_window7_224", [192, 384, 768]),
    ],
)
def test_maps_are_chosen_by_stride_and_described_truly(name, channels):
    backbone = Backbone(name, STRIDES, (96, 64), weights=False)
    maps = backbone(torch.rand(2, 3, 64, 96))
    assert backbone.levels == list(zip(channels, STRIDES, strict=True))
    assert [each.shape[1:] for each in maps] == [(c, 64 // s, 96 // s) for c, s in backbone.levels]
    in_stem = sum(each.numel() for layer in backbone.stem() for each in layer.parameters())
    assert 0 < in_stem < 0.05 * sum(each.numel() for each in backbone.parameters())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnett18", "Did you mean 'resnet18'"),
        ("resnet18.no_such_tag", "no_such_tag"),
        ("test_vit", r"maps at strides \[16\]"),
    ],
)
def test_unusable_backbones_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        Backbone(name, STRIDES, (64, 64), weights=False)


@pytest.mark.parametrize("name", ["test_resnet", "mobilenetv4_conv_small"])
@pytest.mark.parametrize("suffix", [".safetensors", ".pth"])
def test_weights_come_from_a_file(tmp_path, name, suffix):
    state, file = timm.create_model(name).state_dict(), tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(state, file)
    loaded = Backbone(name, STRIDES, (64, 64), file).body.state_dict()
    assert loaded and all(torch.equal(value, state[key]) for key, value in loaded.items())


def test_wrong_weights_are_never_half_loaded(tmp_path):
    file = tmp_path / "weights.safetensors"
    save_file({"unrelated": torch.ones(1)}, file)
    # timm itself would load nothing here, and say nothing.
    with pytest.raises(InputError, match="does not hold the weights"):
        Backbone("mobilenetv4_conv_small", STRIDES, (64, 64), file)
    with pytest.raises(InputError, match="cut off"):
        Backbone("test_resnet", STRIDES, (64, 64), cut_off(file))


def test_a_failed_download_names_the_offline_options(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no network")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(EdgedetError, match=r"no network.*--backbone-weights FILE"):
        Backbone("resnet18.a1_in1k", STRIDES, (64, 64), weights=True)
