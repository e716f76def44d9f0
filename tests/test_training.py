import multiprocessing
import shutil
from dataclasses import replace
from inspect import signature
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import edgedet
from edgedet import InputError
from edgedet.cli import models
from edgedet.models.backbone import Backbone
from edgedet.recipe import Recipe, RecipeOptions
from edgedet.training.augment import Labelled, training_view
from edgedet.training.device import Device
from edgedet.training.schedule import Schedule
from tests.support import TINY, editing


def test_it_learns(trained):
    assert trained.accuracy.map50 > 0.3
    assert (trained.steps, trained.validated_on.split) == (700, "val")


def test_a_run_by_the_clock_equals_one_of_as_many_steps(data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("edgedet.training.loop.perf_counter", count(step=5).__next__)
        timed = edgedet.train(data, minutes=1, device="cpu", **TINY)
    counted = edgedet.train(data, steps=timed.steps, device="cpu", **TINY)
    reseeded = edgedet.train(data, steps=timed.steps, device="cpu", seed=1, **TINY)

    assert timed.steps == 12
    assert timed.checkpoint != counted.checkpoint
    assert timed.checkpoint.read_bytes() == counted.checkpoint.read_bytes()
    assert reseeded.checkpoint.read_bytes() != counted.checkpoint.read_bytes()


def test_worker_processes_as_on_a_gpu_change_nothing(data, monkeypatch):
    alone = edgedet.train(data, steps=5, device="cpu", **TINY)
    device = replace(Device.named("cpu"), workers=2)
    monkeypatch.setattr(Device, "named", lambda name: device)
    helped = edgedet.train(data, steps=5, **TINY)
    assert helped.checkpoint.read_bytes() == alone.checkpoint.read_bytes()
    assert not multiprocessing.active_children()


def test_a_pretrained_stem_stays_and_the_rest_moves(data, capfd):
    start = timm.create_model("test_resnet").state_dict()
    save_file(start, "start.safetensors")
    random_state = torch.get_rng_state()
    options = TINY | {"pretrained": True}
    result = edgedet.train(data, epochs=2, backbone_weights="start.safetensors", **options)

    end = load_file(result.checkpoint)
    moved = {
        key.partition(".")[0]
        for key, value in start.items()
        if not torch.equal(end.get(f"backbone.body.{key}", value), value)
    }
    assert moved == {"layer2", "layer3", "layer4"}
    assert result.steps == 6
    assert torch.equal(torch.get_rng_state(), random_state)
    assert capfd.readouterr() == ("", "")


def test_one_renamed_copy_of_a_validation_image_in_training_is_flagged(data):
    root = shutil.copytree(data, Path("leaky"))
    shutil.copy(root / "val/1.jpg", root / "train/2.jpg")
    with editing(root / "annotations/instances_train.json") as document:
        del document["images"][1]["width"]
    (note,) = edgedet.train(root, steps=1, **TINY).notes
    assert "also trained on" in note


def test_the_last_step_counts(data):
    weights = [
        load_file(edgedet.train(data, steps=steps, **TINY).checkpoint)["neck.outputs.0.weight"]
        for steps in (1, 2, 3)
    ]
    assert not any(torch.equal(a, b) for a, b in pairwise(weights))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 3)], ids=["1x1", "depthwise"])
def test_strided_convolutions_get_true_gradients_on_the_cpu(dtype, kernel, groups):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(3, 48, kernel, 2, kernel // 2, groups=groups)
    images = torch.randn(8, 3, 96, 95)
    (expected,) = torch.autograd.grad(layer(images).square().mean(), layer.weight)
    for _ in range(20):  # unguarded, the 1x1 overruns the heap within a few calls
        with Device(torch.device("cpu"), dtype).mixed_precision():
            output = layer(images.to(memory_format=torch.channels_last))
        (gradient,) = torch.autograd.grad(output.float().square().mean(), layer.weight)
        torch.testing.assert_close(gradient, expected, atol=0.02 * expected.max().item(), rtol=0)


def test_a_map_one_cell_wide_gets_true_gradients_on_the_cpu():
    layer = torch.nn.Conv2d(64, 64, 3, 2, 1).to(memory_format=torch.channels_last)
    features = torch.randn(8, 64, 3, 1).to(memory_format=torch.channels_last)
    (expected,) = torch.autograd.grad(layer(features).sum(), layer.weight)
    with Device(torch.device("cpu"), torch.bfloat16).mixed_precision():
        output = layer(features)
    torch.testing.assert_close(torch.autograd.grad(output.sum(), layer.weight)[0], expected)


def test_a_backbones_maps_start_training_at_one_size():
    backbone = Backbone("test_resnet", [8, 16, 32], (64, 64), weights=False).eval()
    images = 50 * torch.randn(2, 3, 64, 64)
    backbone.level_out(images)
    assert [each.square().mean().item() for each in backbone(images)] == pytest.approx(
        [1] * 3, 1e-4
    )


def test_the_rate_warms_up_holds_and_decays():
    schedule = Schedule.of(Recipe(steps=1000), images=1)
    rates = [schedule.rate(step) for step in (0, 49, 500, 750, 999)]
    assert rates == pytest.approx([0.02, 1, 1, 0.5, 0.02])


@given(st.integers(0, 2**32 - 1))
def test_boxes_follow_their_pixels_through_augmentation(seed):
    image = np.zeros((90, 120, 3), np.uint8)
    image[20:50, 10:70] = 255
    source = Labelled(image, np.float32([[10, 20, 70, 50]]), np.array([2]))

    view = training_view(lambda: source, (128, 96), 0, np.random.default_rng(seed))

    lit = view.image.max(axis=2) > 40
    for left, top, right, bottom in view.boxes.round().astype(int):
        assert lit[top + 1 : bottom - 1, left + 1 : right - 1].all()
        lit[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    # Only slivers may go unlabelled: a quarter of the largest zoom's box, in each of four tiles.
    assert lit.sum() < (4 - len(view.boxes)) * 0.3 * 60 * 30 * 1.4**2 + 1
    assert set(view.labels) <= {2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neck": "pannet"}, "Did you mean 'panet'"),
        ({"widht": 8}, "Did you mean 'width'"),
        ({"size": 300}, "multiple of 32"),
        ({"size": "big"}, "'big' is no valid size"),
        ({"minutes": float("nan")}, "no valid minutes"),
        ({"epochs": 0}, "no valid epochs"),
        ({"epochs": 1, "minutes": 1}, "Give only one"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"pretrained": False, "backbone_weights": "w"}, "contradict"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        edgedet.train("shapes", **options)


def test_the_typed_keywords_and_flags_are_the_recipes_fields():
    assert {*Recipe.model_fields, "recipe"} == set(RecipeOptions.__annotations__)
    assert set(RecipeOptions.__annotations__) <= set(signature(models.train).parameters)
