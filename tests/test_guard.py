"""No engine that has lost its accuracy is written."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import edgedet
from edgedet import EdgedetError, InputError, graph
from edgedet.datasets import shapes
from edgedet.datasets.source import open_dataset
from edgedet.deploy.guard import Standard, fewest
from edgedet.deploy.half import Fp16
from edgedet.deploy.layers import nodes_of
from edgedet.deploy.loss import Loss, Yardstick
from edgedet.postprocess import Detections
from edgedet.runtimes.onnxruntime import Session
from tests.support import everything_in


def stretched(onnx_file, factors_for, which=slice(2, 3)):
    """The same function in FP32, with some convolutions' inputs scaled up and weights down."""
    model = onnx.load(onnx_file)
    constants = {each.name: each for each in model.graph.initializer}
    names = [node.name for node in model.graph.node if node.op_type == "Conv"][which]
    for name in names:
        index, node = next(each for each in enumerate(model.graph.node) if each[1].name == name)
        weights = constants[node.input[1]]
        values = numpy_helper.to_array(weights)
        factors = np.float32(factors_for(values.shape[1])).reshape(1, -1, 1, 1)
        weights.CopyFrom(numpy_helper.from_array(values / factors, weights.name))
        model.graph.initializer.append(numpy_helper.from_array(factors, f"{name} factors"))
        scale = helper.make_node("Mul", [node.input[0], f"{name} factors"], [f"{name} scaled"])
        scale.name, node.input[0] = f"{name} scale", scale.output[0]
        model.graph.node.insert(index, scale)
    onnx.save(model, "stretched.onnx")
    return Path("stretched.onnx"), names


def one_huge(channels):
    return np.where(np.arange(channels) == 0, 3000, 1)


def all_huge(channels):
    return np.full(channels, 1e5)


def share_kept(engine, data, reference):
    found, expected = (
        edgedet.profile(each, data=data).accuracy.map for each in (engine, reference)
    )
    return found / expected


@pytest.mark.parametrize(
    ("runtime", "images", "method"),
    [("openvino", "", "labels"), ("onnxruntime", "train", "agreement")],
)
def test_a_collapse_in_int8_is_mended(onnx_file, engine, data, runtime, images, method):
    model, (culprit,) = stretched(onnx_file, one_huge)
    options = {"runtime": runtime, "precision": "int8", "data": data / images}
    unguarded = edgedet.build_engine(model, max_drop=1, **options)
    assert unguarded.manifest.check.method == "none"
    assert share_kept(unguarded.engine, data, engine) < 0.7

    built = edgedet.build_engine(model, max_drop=0.03, **options)
    check = built.manifest.check
    assert (check.method, check.through, check.float_layers) == (method, "engine", [culprit])
    assert check.loss < 0.05 and check.first_loss > 0.3
    assert 0.5 < built.int8_share < unguarded.int8_share
    assert share_kept(built.engine, data, engine) > 0.9


def test_a_collapse_everywhere_is_refused(onnx_file, data):
    model, _ = stretched(onnx_file, one_huge, slice(1, None))
    with pytest.raises(EdgedetError, match=r"loses \d+.*under half") as refusal:
        edgedet.build_engine(model, runtime="onnxruntime", precision="int8", data=data)
    assert refusal.value.exit_status == 1 and everything_in(Path()) == [model.name]


def test_an_engine_that_cannot_run_is_mended_through_its_graph(onnx_file, data):
    pytest.importorskip("tensorrt_rtx")
    model, (culprit,) = stretched(onnx_file, one_huge)
    built = edgedet.build_engine(model, runtime="tensorrt-rtx", precision="int8", data=data)
    assert built.manifest.check.through == "onnx" and culprit in built.manifest.check.float_layers


@pytest.mark.parametrize("has_data", [False, True])
def test_a_layer_that_overflows_fp16_stays_in_fp32(onnx_file, data, has_data):
    pytest.importorskip("tensorrt_rtx")
    model, (culprit,) = stretched(onnx_file, all_huge)
    options = {"runtime": "tensorrt-rtx", "precision": "fp16", "data": data if has_data else None}
    check = edgedet.build_engine(model, **options).manifest.check
    assert check.method == ("labels" if has_data else "finite")
    assert check.float_layers == [f"{culprit} scale", culprit]

    model, _ = stretched(onnx_file, all_huge, slice(1, None))
    with pytest.raises(EdgedetError, match="In fp16 this model overflows"):
        edgedet.build_engine(model, **options)


def test_the_simulation_of_fp16_shows_an_overflow(onnx_file):
    model, manifest = graph.read_model(stretched(onnx_file, all_huge)[0])
    blind = Fp16(model, batches=[])
    session = Session(blind.simulation(nodes_of(blind.layers)).SerializeToString(), manifest)
    assert not np.isfinite(session.run()[0]).all()


def test_only_training_images_are_checked(engines):
    manifest = engines("openvino", "int8").manifest
    checked = set(manifest.check.images.hashes.split())
    assert len(checked) == 256 and checked > set(manifest.calibrated_on.hashes.split())
    assert checked.isdisjoint(open_dataset("shapes").validation().hashes)


def test_changed_images_under_the_same_names_recalibrate(onnx_file, data):
    folder = shutil.copytree(data / "train", Path("images"))

    def build():
        options = {"runtime": "onnxruntime", "precision": "int8", "max_drop": 1, "out": "engine"}
        return edgedet.build_engine(onnx_file, data=folder, **options).manifest

    before = build()
    assert build().files == before.files
    for path in folder.iterdir():
        cv2.imwrite(str(path), cv2.imread(str(path)) // 2)
    after = build()
    assert after.files != before.files and after.calibrated_on != before.calibrated_on


@pytest.mark.parametrize("max_drop", [-0.1, 5, float("nan")])
def test_max_drop_is_a_share(onnx_file, max_drop):
    with pytest.raises(InputError, match="is a share"):
        edgedet.build_engine(onnx_file, max_drop=max_drop)


def noisy(split, seed, pixels):
    rng = np.random.default_rng(seed)
    return [
        Detections(
            np.float32(boxes + rng.normal(0, pixels, boxes.shape)),
            np.float32(rng.uniform(0.3, 1, len(labels))),
            labels,
        )
        for boxes, labels in (sample.training_targets() for sample in split.samples)
    ]


def test_the_standard_error_is_the_spread_between_samples():
    split = shapes.generate("train", 64)
    losses = [
        Yardstick.best(split, split.classes, noisy(split, seed, 2), None).loss(
            noisy(split, 99 + seed, 2)
        )
        for seed in range(40)
    ]
    stated = np.mean([each.standard_error for each in losses])
    assert stated == pytest.approx(np.std([each.share for each in losses]), rel=0.3)


def test_a_model_that_finds_nothing_has_no_map_to_lose():
    split = shapes.generate("train", 4)
    nothing = Detections(np.empty((0, 4), "f4"), np.empty(0, "f4"), np.empty(0, np.intp))
    assert Yardstick.best(split, split.classes, [nothing] * 4, lambda _: [nothing] * 4) is None


@given(most=st.integers(0, 200), needed=st.integers(1, 220))
def test_the_search_finds_the_fewest(most, needed):
    found = fewest(most, lambda count: count >= needed)
    assert found is None if needed > most else needed <= found <= min(most, needed * 4 / 3)


@pytest.mark.parametrize(
    ("loss", "error", "is_accepted"),
    [(0.009, 0, True), (0.02, 0.002, False), (0.02, 0.02, True), (0.3, 0.4, False)],
)
def test_noise_excuses_a_small_loss_but_no_collapse(loss, error, is_accepted):
    standard = Standard(None, True, [], None, max_drop=0.01, progress=None)
    assert standard.accepts(Loss(loss, error)) == is_accepted
