"""Contract tests: every neck and head in the catalog exports, and becomes each engine."""

import sys
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import edgedet
from edgedet import EdgedetError, graph
from edgedet.catalog import NECKS
from edgedet.deploy.engine import Engine
from edgedet.designs.compose import Request
from edgedet.models import agreement, export
from edgedet.preprocess import blank_batch
from edgedet.runtimes.onnxruntime import Session
from edgedet.training.workshop import save_untrained
from tests.scenes import DENSE_HEADS, TWO_STAGE_PRESETS
from tests.support import ROOT, everything_in

# Every neck and head at least once. Paired up, they cost half as many exports.
DESIGNS = [
    *(
        {"neck": neck, "head": head, "levels": None if neck == "dilated" else levels}
        for neck, head, levels in zip(NECKS.parts, cycle(DENSE_HEADS), cycle(["3-5", "3-7", "3-6"]))
    ),
    {"preset": "efficientdet-d0", "backbone": "test_efficientnet", "repeats": 1, "depth": 1},
    {"preset": "paa", "backbone": "dla34", "shared": False, "depth": 1, "levels": "2-5"},
    {"neck": "none", "head": "lite", "shared": True},
    *({"preset": name, "backbone": "test_resnet", "rois": 32} for name in TWO_STAGE_PRESETS),
]


@pytest.fixture(scope="module", params=DESIGNS, ids=lambda each: "-".join(map(str, each.values())))
def exported(request, tmp_path_factory):
    checkpoint = tmp_path_factory.mktemp("designs") / "untrained.safetensors"
    backbone = None if request.param.get("neck") == "fpn" else "test_resnet"
    options = {"backbone": backbone, "size": "320x224", "width": 32, **request.param}
    save_untrained(Request.of(options).design().recipe, ["a", "b", "c"], checkpoint)
    return edgedet.export(checkpoint)


def test_the_onnx_contract(exported):
    model, manifest = graph.read_model(exported.onnx)
    signature = {
        value.name: (type_.elem_type, [dim.dim_value for dim in type_.shape.dim])
        for value in (*model.graph.input, *model.graph.output)
        for type_ in [value.type.tensor_type]
    }
    priors = signature["boxes"][1][1]
    cells = sum(-(-224 // each) * -(-320 // each) for each in manifest.recipe.strides)
    assert priors % (manifest.recipe.rois or cells) == 0
    assert signature == {
        "images": (onnx.TensorProto.UINT8, [1, 224, 320, 3]),
        "boxes": (onnx.TensorProto.FLOAT, [1, priors, 4]),
        "scores": (onnx.TensorProto.FLOAT, [1, priors, 3]),
    }
    assert model.ir_version == 9
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 19)]
    assert manifest == exported.manifest
    for path in (ROOT, sys.prefix):
        assert str(path).encode() not in exported.onnx.read_bytes()


def test_nodes_are_folded_and_labelled_by_stage(exported):
    ops = {stage: [] for stage in graph.STAGES}
    for node in onnx.load(exported.onnx).graph.node:
        ops[graph.stage_of(node)].append(node.op_type)
    assert ops["input"] == ["Cast", "Transpose", "BatchNormalization"]
    for stage in ("backbone", "neck", "head"):
        assert "Conv" in ops[stage] and "BatchNormalization" not in ops[stage]
    # Priors and other tables are constants, not computed in each call.
    assert not {"Range", "Expand", "ConstantOfShape"} & set().union(*ops.values())
    assert "Sigmoid" in ops["decode"] and "Conv" not in ops["decode"]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_tensorrt_rtx_builds_it(exported, precision, capfd):
    if sys.platform == "darwin":
        pytest.skip("TensorRT-RTX has no macOS build")
    built = edgedet.build_engine(exported.onnx, runtime="tensorrt-rtx", precision=precision)
    assert (built.engine / "model.engine").stat().st_size > built.manifest.model.parameters
    assert (built.int8_share > 0.7) == (precision == "int8")
    assert capfd.readouterr() == ("", "")


def test_openvino_matches_onnxruntime(exported):
    built = edgedet.build_engine(exported.onnx, runtime="openvino")
    reference = Session(exported.onnx.read_bytes(), exported.manifest)
    runner = Engine.read(built.engine).load(threads=1)
    boxes, scores = agreement.largest_errors(reference, runner, exported.manifest)
    assert boxes < agreement.BOX_TOLERANCE and scores < agreement.SCORE_TOLERANCE


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_it_runs_in_int8(exported, runtime):
    built = edgedet.build_engine(exported.onnx, runtime=runtime, precision="int8")
    assert built.int8_share > 0.7
    assert all(np.isfinite(each).all() for each in Engine.read(built.engine).load(1).run())


def test_another_size_and_batch_find_what_one_image_does(trained, data):
    single, triple = (
        edgedet.build_engine(
            edgedet.export(trained.checkpoint, size=192, batch=batch, out=f"{batch}.onnx").onnx
        )
        for batch in (1, 3)
    )
    assert single.manifest.multiply_adds == triple.manifest.multiply_adds
    # 24 images less one leave the last batch part empty.
    folder = Path("images")
    folder.mkdir()
    for image in sorted((data / "val").iterdir())[1:]:
        (folder / image.name).write_bytes(image.read_bytes())
    expected, found = (
        [
            d.box
            for each in edgedet.predict(built.engine, folder).predictions
            for d in each.detections
        ]
        for built in (single, triple)
    )
    assert expected
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(("reach", "passes"), [(100, False), (10_000, True)])
def test_the_tolerance_grows_only_with_a_box_that_overhangs_the_input(onnx_file, reach, passes):
    _, manifest = graph.read_model(onnx_file)

    def runner(corner):
        outputs = np.float32([[[0, 0, corner, corner]]]), np.float32([[[0.5]]])
        images = blank_batch(1, manifest.preprocessing)
        return SimpleNamespace(images=images, place=lambda *_: None, run=lambda: outputs)

    error, _ = agreement.largest_errors(runner(reach), runner(reach + 0.2), manifest)
    assert (error < agreement.BOX_TOLERANCE) == passes


def test_a_graph_that_differs_from_pytorch_is_not_written(trained, onnx_file, monkeypatch):
    mirrored = onnx.load(onnx_file)
    weights = next(each for each in mirrored.graph.initializer if list(each.dims[2:]) == [3, 3])
    swapped = onnx.numpy_helper.to_array(weights).swapaxes(2, 3)
    weights.CopyFrom(onnx.numpy_helper.from_array(swapped, weights.name))
    monkeypatch.setattr(export, "_to_onnx", lambda *_: mirrored)
    with pytest.raises(EdgedetError, match="differs from PyTorch"):
        edgedet.export(trained.checkpoint, out="wrong.onnx")
    assert everything_in(Path()) == []
