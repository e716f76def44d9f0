import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import edgedet
from edgedet import InputError
from edgedet.catalog import HEADS
from edgedet.datasets.source import open_dataset
from edgedet.designs.compose import Request
from edgedet.designs.inherit import inherit
from edgedet.models.checkpoint import read_manifest
from edgedet.models.class_rows import load_by_class
from edgedet.models.detector import Detector
from edgedet.reporting.conditions import conditions
from edgedet.training.workshop import save_untrained
from tests.support import TINY, shaken

SMALLEST = TINY | {"size": 64}


def recipe(**options):
    return Request.of(options).design().recipe


def tuned(earlier, **options):
    return inherit(Request.of(options), earlier, "earlier").design().recipe


@pytest.fixture(scope="module")
def earlier(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("earlier") / "earlier.safetensors"
    return edgedet.train(data, steps=2, out=out, **SMALLEST).checkpoint


@pytest.mark.parametrize(
    "options",
    [*({"head": head} for head in HEADS.parts), {"head": "retina", "separable": True}],
    ids=str,
)
@torch.no_grad()
def test_classes_keep_their_outputs_by_name_and_new_ones_start_fresh(options):
    torch.manual_seed(0)
    design = recipe(**SMALLEST | options, shared=False)
    before, after = shaken(Detector(design, 3)).eval(), Detector(design, 4).eval()
    load_by_class(after, ["c", "new", "a", "newer"], before.state_dict(), ["a", "b", "c"])

    pyramid = [torch.randn(1, 32, 64 // stride, 64 // stride) for stride in design.strides]
    old, new = (each.decode(each.head(pyramid)) for each in (before, after))
    torch.testing.assert_close(new.boxes, old.boxes)
    if after.second_stage is None:
        torch.testing.assert_close(new.scores[..., [0, 2]], old.scores[..., [2, 0]])
        biases = [*after.head.logits.parameters()][-1].view(-1, 4)
        assert biases[:, [1, 3]].sigmoid().numpy() == pytest.approx(0.01)
    else:
        torch.testing.assert_close(new.scores, old.scores)
        rois = torch.tensor([[[4.0, 8, 40, 50]]])
        old, new = (each.second_stage.head(pyramid, rois) for each in (before, after))
        torch.testing.assert_close(new.logits[:, [0, 1, 3]], old.logits[:, [0, 3, 1]])
        torch.testing.assert_close(new.offsets.view(4, 4)[[0, 2]], old.offsets.view(3, 4)[[2, 0]])
        assert not after.second_stage.head.logits.bias[[2, 4]].any()


def test_the_design_is_the_checkpoints_and_the_run_is_new():
    first = recipe(preset="efficientdet-d0", size=256, steps=9, batch=2, seed=4, pretrained=False)
    again = {"init": "earlier", "steps": None, "batch": None, "seed": None}
    assert tuned(first) == tuned(first, preset="efficientdet-d0", width=64) == first.but(**again)

    Path("mine.toml").write_text('loss = "balanced-ce"')
    changed = tuned(first, recipe="mine.toml", assigner="atss", size="640x512")
    assert (changed.alpha, changed.gamma, changed.background_iou) == (0.75, None, None)
    assert changed.size == (640, 512)
    assert changed.anchor_factor == pytest.approx(first.anchor_factor)
    assert tuned(recipe(preset="fcos"), assigner="ota").quality == "iou"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neck": "bifpn"}, "--neck bifpn contradicts .* with neck fpn"),
        ({"levels": "3-5"}, "--levels P3-P5 contradicts .* levels P3-P7"),
        ({"coding": "deltas"}, "with no coding"),
        ({"preset": "fcos"}, "with preset retinanet"),
        ({"recipe": "mine.toml"}, "The recipe's width 16 contradicts"),
        ({"assigner": "tal"}, r"picks points.* Use --assigner max-iou\.$"),
    ],
)
def test_what_contradicts_the_checkpoint_is_refused(options, message):
    Path("mine.toml").write_text("width = 16")
    with pytest.raises(InputError, match=message):
        tuned(recipe(preset="retinanet"), **options)


def test_what_cannot_be_fine_tuned_is_refused(earlier):
    save_untrained(recipe(**SMALLEST), ["a"], "random.safetensors")
    for options, message in [
        ({"init": "nothing.safetensors"}, "no checkpoint at"),
        ({"init": "theirs.pth"}, "edgedet import"),
        ({"init": "random.safetensors"}, "random weights"),
        ({"init": earlier, "backbone_weights": "w"}, "contradict"),
    ]:
        with pytest.raises(InputError, match=message):
            edgedet.train("no such dataset", **options)
    with pytest.raises(InputError, match=r"takes no --init.*--models"):
        edgedet.compare("shapes", init=earlier)


def test_it_starts_from_the_checkpoint_alone(earlier, patches, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    options = {"steps": 1, "learning_rate": 1e-12, "size": 96, "pretrained": True}
    result = edgedet.train(patches, init=earlier, **options)
    before, after = load_file(earlier), load_file(result.checkpoint)
    kept = [key for key in before if not re.search("logits|running|num_batches", key)]
    assert not torch.equal(before["backbone.gains"], torch.ones(3))
    torch.testing.assert_close([after[key] for key in kept], [before[key] for key in kept])
    assert "started fresh: green, red." in result.notes[0] and "dropped" in result.notes[1]


def test_its_recipe_repeats_it_only_from_the_same_checkpoint(earlier, patches):
    start = Path(shutil.copy(earlier, "start.safetensors"))
    first = edgedet.train(patches, init=start.resolve(), steps=2, out="a.safetensors")
    again = edgedet.train(patches, recipe=first.recipe_file, out="b.safetensors")
    assert again.checkpoint.read_bytes() == first.checkpoint.read_bytes()
    assert first.recipe.init.startswith("start.safetensors#")

    shutil.copy(first.checkpoint, start)
    with pytest.raises(InputError, match=r"start\.safetensors, which has since changed"):
        edgedet.train(patches, recipe=first.recipe_file)
    start.unlink()
    with pytest.raises(InputError, match=r"is not there.*--init"):
        edgedet.train(patches, recipe=first.recipe_file)


def test_what_every_ancestor_saw_is_remembered(earlier, data, patches):
    second = edgedet.train(patches, init=earlier, steps=1)
    dataset = open_dataset(data)
    swapped = replace(dataset, splits={"train": dataset.validation(), "val": dataset.training()})
    third = edgedet.train(swapped, init=second.checkpoint, steps=1)
    assert "also trained on" in third.notes[-1]

    engine = edgedet.build_engine(second.checkpoint, runtime="torch").engine
    seen = read_manifest(second.checkpoint).trained_on
    assert seen.overlaps(dataset.training().hashes)
    assert not seen.overlaps(dataset.validation().hashes)
    facts = conditions([edgedet.profile(engine)])
    assert "fine-tuned from earlier.safetensors" in facts["Training"]
