import re
from itertools import product
from pathlib import Path

import pytest

import edgedet
from edgedet import InputError
from edgedet.catalog import ASSIGNERS, HEADS, NECKS
from edgedet.designs.compose import Request
from edgedet.designs.files import save_beside
from edgedet.designs.grid import Grid
from edgedet.presets import PRESETS
from tests.support import TINY, everything_in


def recipe(**options):
    return Request.of(options).design().recipe


def from_file(text, **options):
    Path("mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return recipe(recipe="mine.toml", **options)


def picked(source, expected):
    return {name: getattr(source, name) for name in expected}


@pytest.mark.parametrize(
    ("options", "expected", "notes"),
    [
        ({"neck": "dilated"}, {"levels": (5, 5), "head": "lite", "assigner": "tal"}, 1),
        ({"head": "retina"}, {"assigner": "max-iou", "shared": True}, 1),
        ({"neck": "dilated", "head": "yolof"}, {"assigner": "uniform"}, 2),
        ({"assigner": "uniform"}, {"neck": "dilated", "head": "yolof"}, 3),
        ({"head": "fcos", "assigner": "ota"}, {"quality": "iou"}, 1),
        ({"preset": "fcos", "assigner": "simota"}, {"quality": "iou", "width": 256}, 1),
        ({"preset": "yolof", "neck": "fpn", "assigner": "atss"}, {"levels": (3, 5)}, 1),
        ({"preset": "retinanet", "loss": "balanced-ce"}, {"alpha": 0.75, "gamma": None}, 0),
        ({"preset": "efficientdet-d0", "neck": "fpn"}, {"repeats": None, "gamma": 1.5}, 0),
        ({"preset": "paa", "assigner": "atss"}, {"voting": None, "quality": "iou"}, 0),
        ({"head": "rcnn"}, {"assigner": "max-iou", "pooler": "level", "rois": 128}, 1),
        ({"preset": "augfpn", "neck": "bifpn"}, {"supervision": "plain", "pooler": "soft"}, 1),
        ({"preset": "augfpn", "head": "retina"}, {"supervision": "consistent", "pooler": None}, 1),
    ],
)
def test_what_the_user_left_unsaid_gives_way_and_says_so(options, expected, notes):
    design = Request.of(options).design()
    assert picked(design.recipe, expected) == expected
    assert len(design.forced) == notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "retina", "assigner": "simota"}, "picks points.*max-iou, or --head lite"),
        ({"preset": "retinanet", "assigner": "fcos"}, "picks points"),
        ({"neck": "dilated", "assigner": "fcos"}, "needs a pyramid.*--assigner atss"),
        ({"neck": "fpn", "assigner": "uniform"}, "--neck dilated"),
        ({"neck": "dilated", "levels": "3-7"}, "has a single level.*--levels P5"),
        ({"head": "fcos", "assigner": "paa", "quality": "centerness"}, "outside.*--quality iou"),
        ({"neck": "unet", "levels": "5-7"}, "nothing to fuse"),
        ({"nms_iou": 1}, "duplicates.*--nms-iou 0.6"),
        ({"loss": "ohem", "gamma": 2}, "--gamma is for the loss focal, not ohem"),
        ({"repeats": 2}, "--repeats is for the neck bifpn, not fpn"),
        ({"head": "fcos", "pooler": "soft"}, "dense head .* no RoIs to pool.*--head rcnn"),
        ({"rois": 64}, "--rois is for the head rcnn, not lite"),
        ({"neck": "unet", "supervision": "consistent"}, "lateral connections.*--neck fpn"),
        ({"head": "rcnn", "neck": "dilated"}, "rcnn head .* needs a pyramid"),
        ({"head": "rcnn", "p6_from": "c5"}, "makes its own P6"),
        ({"levels": 5}, "5 is no valid levels. Give a range"),
        ({"preset": "retina-net"}, "Did you mean 'retinanet'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_data_is_read(options, message):
    with pytest.raises(InputError, match=message):
        edgedet.train("no such dataset", **options)


def test_every_way_out_that_a_refusal_offers_works():
    refused = 0
    for neck, head, assigner, levels in product(
        ("none", "fpn", "dilated"), HEADS.parts, ASSIGNERS.parts, (None, "P5", "P3-P7")
    ):
        options = {"neck": neck, "head": head, "assigner": assigner, "levels": levels}
        try:
            recipe(**options)
        except InputError as error:
            refused += 1
            for way in str(error).rpartition(" Use ")[2].removesuffix(".").split(", or "):
                changes = dict(re.findall(r"--(\S+) (\S+)", way))
                assert changes and recipe(**options | changes)
    assert refused > 50


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_a_saved_recipe_reads_back_whole(preset):
    design = Request.of({"preset": preset, "size": "96x64", "steps": 7}).design()
    assert design.forced == []
    assert recipe(recipe=save_beside(Path("a"), design.recipe)) == design.recipe


def test_options_override_a_saved_recipe_and_drop_what_no_longer_fits():
    saved = save_beside(Path("a"), recipe(preset="fcos", steps=7, gamma=1))
    changed = recipe(recipe=saved, minutes=1, loss="balanced-ce", assigner="ota")
    expected = {"steps": None, "alpha": 0.75, "gamma": None, "quality": "iou", "width": 256}
    assert picked(changed, expected) == expected
    with pytest.raises(InputError, match="would override the preset ota"):
        recipe(recipe=saved, preset="ota")


def test_a_file_as_people_type_it():
    text = (
        '\ufeff# mine\r\npreset="atss"\r\n\r\nlearning-rate = 1e-3\r\nlevels = [3, 6]\r\nwidth="32"'
    )
    assert from_file(text) == recipe(preset="atss", learning_rate=1e-3, levels="P3-P6", width=32)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('assinger = "atss"', "unknown key 'assinger'. Did you mean 'assigner'"),
        ("# to do", "sets nothing"),
        ("zzz = 1", "The keys are: preset, "),
        ('neck = "fnp"', "mine.toml: Unknown neck 'fnp'. Did you mean 'fpn'"),
        ("neck = fpn", "not TOML .* line 1"),
        ("seed = 1\nseed = 2", "not TOML"),
        ("box_weight = 1\nbox-weight = 2", "sets box_weight twice"),
        ('[model]\nneck = "fpn"', r"table \[model\]"),
        ('backbone-weights = "w"', "no part of a recipe"),
        ("seed = true", "no valid seed"),
        ("gamma = 1", "The recipe's gamma is for the loss focal"),
        ('head = "fcos"\nassigner = "ota"\nquality = "centerness"', "cannot work"),
        ("seed = 1".encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 70_000, "over 64 KB", id="huge"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        from_file(text)


def test_a_runs_recipe_repeats_it_and_an_edited_one_is_never_replaced(data):
    first = edgedet.train(data, head="fcos", depth=1, epochs=1, out="a.safetensors", **TINY)
    again = edgedet.train(data, recipe=first.recipe_file, out="b.safetensors")
    assert again.checkpoint.read_bytes() == first.checkpoint.read_bytes()

    edgedet.train(data, recipe=first.recipe_file, steps=1, out="b.safetensors")
    assert "steps = 1\n" in again.recipe_file.read_text()
    edited = first.recipe_file.read_text() + "# my notes\n"
    first.recipe_file.write_text(edited)
    edgedet.train(data, recipe=first.recipe_file, steps=1, out="a.safetensors")
    assert first.recipe_file.read_text() == edited
    assert len(everything_in(Path())) == 5


def test_with_no_list_the_neck_varies_and_otherwise_only_what_is_listed():
    assert list(Grid.of({}, {}).designs) == [f"{neck}-320" for neck in NECKS.parts]
    Path("mine.toml").write_text('neck = "dla"')
    assert list(Grid.of({}, {"recipe": "mine.toml"}).designs) == ["dla-320"]
    assert list(Grid.of({"size": "256,256x256,320"}, {}).designs) == ["fpn-256", "fpn-320"]
    grid = Grid.of({"loss": "ce,focal"}, {"gamma": 1, "neck": "unet"})
    plain, focal = (design.recipe for design in grid.designs.values())
    assert (
        plain.but(loss="focal", alpha=0.25, gamma=1, samples=None) == focal and plain.neck == "unet"
    )


def test_a_row_says_what_its_design_forced():
    grid = Grid.of({"neck": "fpn,dilated"}, {"preset": "fcos", "levels": "3-6"})
    assert grid.differences("fpn-320") == []
    levels, assigner = grid.differences("dilated-320")
    assert "levels P5, not P3-P6" in levels and "assigner atss, not fcos" in assigner
    presets = Grid.of({"preset": "fcos,yolof"}, {"width": 64})
    assert presets.differences("yolof-320") == [
        "Has levels P5, neck dilated, head yolof, assigner uniform."
    ]
    alike = Grid.of({"preset": "fcos,atss"}, {"assigner": "atss"})
    assert alike.differences("atss-320") == ["Has coding deltas, box_weight 2.0."]
    necks = Grid.of({"neck": "fpn,panet"}, {"preset": "retinanet"})
    assert necks.differences("panet-320") == ["Has no p6_from to set, unlike other rows."]


def test_each_of_augfpns_parts_varies_alone():
    lists = {"neck": "fpn,augfpn", "pooler": "level,soft", "supervision": "plain,consistent"}
    grid = Grid.of(lists, {"preset": "faster-rcnn"})
    first, *_, last = (design.recipe for design in grid.designs.values())
    assert len(grid.designs) == 8 and not any(map(grid.differences, grid.designs))
    assert first == recipe(preset="faster-rcnn")
    assert last.but(preset="augfpn") == recipe(preset="augfpn")


def test_a_study_leaves_out_what_cannot_work_unless_a_name_gets_no_row():
    grid = Grid.of({"head": "lite,retina", "assigner": "tal,atss"}, {})
    assert list(grid.designs) == ["lite-tal-320", "lite-atss-320", "retina-atss-320"]
    assert grid.notes[0].startswith("retina tal was left out. This cannot work")
    for lists, options, message in [
        ({"assigner": "tal,atss"}, {"head": "retina"}, "picks points"),
        ({"neck": "fpn,none"}, {"gamma": 1}, "--gamma is for"),
        ({"assigner": "ota,paa"}, {"head": "fcos", "quality": "centerness"}, "centerness"),
        ({"pooler": "level,soft"}, {}, "no RoIs to pool"),
        ({"neck": "fpn"}, {"neck": "none"}, "Give only one"),
    ]:
        with pytest.raises(InputError, match=message):
            Grid.of(lists, options)
