"""Muon, and which weights it takes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgedet.models.detector import Detector
from edgedet.recipe import Recipe
from edgedet.training.device import Device
from edgedet.training.learner import Learner
from edgedet.training.optimisers import MOMENTUM, Muon, orthogonalised

CPU = Device(torch.device("cpu"), torch.float32)


def learner(device=CPU, **options):
    recipe = Recipe.of(size=64, width=16, **options)
    return Learner(Detector(recipe, 3), recipe, 3, device)


@given(st.integers(0, 999), st.sampled_from([(8, 72), (40, 6)]), st.sampled_from([1e-6, 1, 1e6]))
def test_an_update_keeps_its_directions_and_evens_out_their_sizes(seed, shape, scale):
    matrix = scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)
    assert ((sizes.diag() > 0.65) & (sizes.diag() < 1.25)).all()


def test_no_gradient_gives_no_update():
    assert not orthogonalised(torch.zeros(4, 9)).any()


@pytest.mark.parametrize("shape", [(8, 6, 3, 3), (24, 6, 1, 1)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_steps_equal_torchs_on_the_flattened_weights(shape, layout):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone(memory_format=layout), start.flatten(1).clone()
    settings = {"lr": 0.1, "weight_decay": 0.05}
    muon = Muon([ours], settings)
    oracle = torch.optim.Muon(
        [theirs], momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw", **settings
    )
    for _ in range(4):
        ours.grad = torch.randn(shape).contiguous(memory_format=layout)
        theirs.grad = ours.grad.flatten(1).clone()
        muon.step()
        oracle.step()
    moved = (theirs - start.flatten(1)).norm()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * moved  # Theirs rounds to BF16.


def test_muon_takes_the_hidden_convolutions_and_adamw_the_rest():
    student = learner()
    names = {each: name for name, each in student.detector.named_parameters()}
    adamw, muon = (
        [names[weight] for group in each.param_groups for weight in group["params"]]
        for each in student.optimisers
    )
    layers = ("neck.laterals", "neck.outputs", "head.tower.convs.0")
    assert sorted(muon) == sorted(f"{each}.{level}.weight" for each in layers for level in range(3))
    assert sorted(adamw + muon) == sorted(names[each] for each in student.learned)
    assert [type(each) for each in learner(optimiser="adamw").optimisers] == [torch.optim.AdamW]


@pytest.mark.parametrize("spoilt", [0, 1])
def test_an_overflow_under_one_optimiser_stops_both_and_lowers_the_scale(spoilt):
    student = learner(Device(torch.device("cpu"), torch.float16))
    before, scale = [each.clone() for each in student.learned], student.scaler.get_scale()
    overflowing = student.optimisers[spoilt].param_groups[0]["params"][0]
    loss = sum(each.sum() for each in student.learned) + torch.nan * overflowing.sum()
    assert student.descend(loss, rate=1.0)
    assert all(map(torch.equal, before, student.learned))
    assert student.scaler.get_scale() < scale
