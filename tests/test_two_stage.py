"""Two-stage detectors and consistent supervision, from the loss to the engine."""

import numpy as np
import openvino
import pytest
import torch
from torchvision.models.detection import roi_heads, rpn
from torchvision.ops import box_iou

import edgedet
from edgedet import graph
from edgedet.catalog import NECKS
from edgedet.deploy.engine import Engine
from edgedet.models.checkpoint import load_weights, read_manifest, save_checkpoint
from edgedet.models.detector import Detector
from edgedet.models.rois.head import CODING, Verdicts
from edgedet.models.rois.proposals import Proposals
from edgedet.training.assigners import BACKGROUND, IGNORED
from edgedet.training.criterion import Criterion
from edgedet.training.device import Device
from edgedet.training.objective import Objective
from edgedet.training.rois import choose_examples, roi_loss
from edgedet.training.sampling import subsample
from tests.scenes import (
    CLASSES,
    TWO_STAGE_PRESETS,
    padded,
    random_predictions,
    random_targets,
    recipe_for,
)
from tests.support import TINY, random_boxes

DESIGNS = [
    *({"preset": name} for name in TWO_STAGE_PRESETS),
    {"supervision": "consistent"},
]
HAS_BF16 = torch.cpu.get_capabilities().get("avx512_bf16")
SCENES = {"empty": [], "crowded": random_boxes(np.random.default_rng(0), 500, extent=60)}


def loss_and_parts(boxes, spoil=lambda detector: None, **design):
    torch.manual_seed(0)
    recipe = recipe_for(backbone="test_resnet", rois=16, **design)
    detector = Detector(recipe, CLASSES)
    objective = Objective(recipe, CLASSES, Device.named("cpu"))
    spoil(detector)
    images = torch.randint(256, (2, 96, 128, 3), dtype=torch.uint8)
    loss = objective(detector, images, padded([boxes, []], np.random.default_rng(0)))
    loss.backward()
    return loss, detector, objective


def propose_nothing(detector):
    """Every box lands far off the image, and is clipped to nothing."""
    detector.head.offsets[0].bias.data.fill_(-1000)


@pytest.mark.parametrize("has_proposals", [True, False])
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("design", DESIGNS, ids=lambda each: " ".join(each.values()))
def test_every_weight_gets_a_finite_gradient(design, scene, has_proposals):
    spoil = (lambda _: None) if has_proposals else propose_nothing
    loss, detector, objective = loss_and_parts(SCENES[scene], spoil, **design)
    weights = [*detector.parameters(), *objective.parameters()]
    assert loss.isfinite() and all(each.grad.isfinite().all() for each in weights)
    roi_head = (detector.second_stage or objective.supervision).head
    assert roi_head.offsets.weight.grad.any() == (scene == "crowded")


@pytest.mark.parametrize("neck", [name for name in NECKS.parts if name != "dilated"])
def test_the_rcnn_head_fits_every_pyramid_neck(neck):
    _, detector, _ = loss_and_parts(SCENES["crowded"], preset="faster-rcnn", neck=neck)
    assert all(each.grad.isfinite().all() for each in detector.parameters())


def test_consistent_supervision_sums_a_quarter_of_each_laterals_loss():
    _, detector, objective = loss_and_parts(SCENES["crowded"], preset="augfpn")
    maps = detector.backbone(torch.randn(2, 3, 96, 128))
    targets = random_targets(3, batch=2)
    examples = choose_examples(Proposals(targets.boxes + 9, targets.real), targets, 16)
    head = objective.supervision.head

    def alone(crop):
        features = head.second(head.pooler.first(crop))
        return roi_loss(Verdicts(head.logits(features), head.offsets(features)), examples)

    crops = head.pooler.align(detector.neck.project(maps), examples.rois)
    loss = objective.supervision(detector.neck, maps, examples)
    assert len(crops) == 4
    torch.testing.assert_close(loss, 0.25 * sum(map(alone, crops)))
    detector.zero_grad()
    loss.backward()
    reached = {name for name, each in detector.neck.named_parameters() if each.grad is not None}
    assert {name.partition(".")[0] for name in reached} == {"laterals"}


def test_sampling_fills_its_quota_fairly():
    torch.manual_seed(0)
    rows = [
        [0] * 20 + [BACKGROUND] * 20,
        [0] + [BACKGROUND] * 39,
        [BACKGROUND] * 3 + [IGNORED] * 37,
    ]
    draws = torch.stack([subsample(torch.tensor(rows), 8, 0.25) for _ in range(500)])
    assert ((draws >= 0).sum(2) == torch.tensor([2, 1, 0])).all()
    assert ((draws == BACKGROUND).sum(2) == torch.tensor([6, 7, 3])).all()
    chances = (draws[:, 0] != IGNORED).float().mean(0)
    torch.testing.assert_close(chances, torch.tensor([0.1] * 20 + [0.3] * 20), atol=0.08, rtol=0)


def test_the_roi_heads_examples_and_loss_are_torchvisions():
    torch.manual_seed(0)
    targets = padded([random_boxes(np.random.default_rng(0), 5)], np.random.default_rng(0))
    near = targets.boxes.repeat(1, 8, 1) + 6 * torch.randn(1, 40, 1)
    examples = choose_examples(Proposals(near, torch.arange(40)[None] < 35), targets, 512)
    used = examples.labels[0] != IGNORED
    rois, labels, boxes = (each[0, used] for each in examples)
    overlap, nearest = box_iou(rois, targets.boxes[0]).max(1)
    assert len(rois) == 35 + 5 and 5 < (labels >= 0).sum() < 40
    assert labels.equal(targets.labels[0, nearest].where(overlap >= 0.5, BACKGROUND))

    wanted = roi_heads.det_utils.BoxCoder((10, 10, 5, 5)).encode_single(boxes, rois)
    torch.testing.assert_close(CODING.between(rois, boxes), wanted, atol=1e-4, rtol=1e-4)
    logits, offsets = torch.randn(45, 1 + CLASSES), 50 + torch.randn(45, (1 + CLASSES) * 4)
    entropy, error = roi_heads.fastrcnn_loss(logits[used], offsets[used], [labels + 1], [wanted])
    # Far from its target, torchvision's smooth-L1 is L1 less half of its beta of 1/9.
    error += 4 * (labels >= 0).sum() / 18 / len(rois)
    torch.testing.assert_close(
        roi_loss(Verdicts(logits, offsets[:, 4:]), examples), entropy + error
    )


def test_the_proposal_networks_loss_is_torchvisions():
    """With room for every anchor in the sample, so that luck plays no part."""
    recipe = recipe_for(preset="faster-rcnn", samples=10**6, box_loss="smooth-l1", beta=1 / 9)
    seen, targets = random_predictions(recipe, 0, batch=2), random_targets(3, batch=2)
    criterion = Criterion(recipe)
    matches = criterion.assigner(seen, targets._replace(labels=targets.labels.clamp(max=0))).matches
    theirs = rpn.RegionProposalNetwork(None, None, 0.7, 0.3, 10**6, 0.5, {}, {}, 0.7)
    labels = [(each >= 0).float() - (each == IGNORED).float() for each in matches]
    matched = [own[each.clamp(min=0)] for own, each in zip(targets.boxes, matches, strict=True)]
    wanted = theirs.box_coder.encode(matched, [seen.priors.boxes] * 2)
    expected = theirs.compute_loss(seen.logits, seen.offsets.flatten(0, 1), labels, wanted)
    assert (matches >= 0).any() and (matches == IGNORED).any()
    found = criterion(seen, targets._replace(labels=targets.labels.clamp(max=0)))
    torch.testing.assert_close(found, sum(expected))


@pytest.fixture(scope="module")
def learnt(patches, tmp_path_factory):
    out = tmp_path_factory.mktemp("two-stage") / "augfpn.safetensors"
    options = TINY | {"size": 64, "width": 16, "anchor_scale": 5, "learning_rate": 5e-3}
    return edgedet.train(patches, preset="augfpn", rois=16, steps=200, out=out, **options)


@pytest.fixture(scope="module")
def exported(learnt):
    return edgedet.export(learnt.checkpoint, batch=2).onnx


@pytest.mark.parametrize(
    ("runtime", "precision", "loss"),
    [
        ("onnxruntime", "fp32", 0.002),
        ("openvino", "fp32", 0.002),
        ("openvino", "bf16", 0.03),
        ("onnxruntime", "int8", 0.08),
        ("openvino", "int8", 0.08),
    ],
)
def test_each_engine_scores_what_training_did(learnt, exported, patches, runtime, precision, loss):
    if precision == "bf16" and not HAS_BF16:
        pytest.skip("this CPU has no BF16")
    built = edgedet.build_engine(exported, runtime=runtime, precision=precision, data=patches)
    assert learnt.accuracy.map50 > 0.8
    measured = edgedet.profile(built.engine, data=patches).accuracy
    assert measured.map == pytest.approx(learnt.map, abs=loss)


def test_openvino_keeps_coordinates_out_of_bf16(exported):
    if not HAS_BF16:
        pytest.skip("this CPU has no BF16")
    built = edgedet.build_engine(exported, runtime="openvino", precision="bf16")
    compiled = openvino.compile_model(
        built.engine / "model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "bf16"}
    )
    layers = {
        (node.friendly_name.partition("/")[0], node.rt_info["layerType"].astype(str))
        for node in compiled.get_runtime_model().get_ops()
        if node.rt_info["runtimePrecision"].astype(str) == "bf16"
    }
    assert ("head", "FullyConnected") in layers
    # These only move the neck's maps, which are BF16 already.
    assert {kind for stage, kind in layers if stage == "decode"} <= {"Pad", "Reorder", "Transpose"}


def test_the_graph_has_fixed_shapes_and_no_auxiliary_head(exported):
    model, _ = graph.read_model(exported)
    ops = [(graph.stage_of(node), node.op_type) for node in model.graph.node]
    assert not {"NonMaxSuppression", "NonZero", "RoiAlign", "If", "Loop"} & {op for _, op in ops}
    assert ops.count(("head", "Gemm")) == 4 and ops.count(("decode", "GridSample")) == 4
    types = graph.tensor_types(model)
    for node in model.graph.node:
        assert not node.domain
        assert all(dim.dim_value for name in node.output for dim in types[name].shape.dim)


def test_with_no_surviving_proposal_every_runtime_finds_nothing(learnt, patches, tmp_path):
    manifest = read_manifest(learnt.checkpoint)
    detector = load_weights(learnt.checkpoint, manifest, manifest.recipe.size)
    propose_nothing(detector)
    save_checkpoint(detector, manifest, tmp_path / "blind.safetensors")
    blind = edgedet.export(tmp_path / "blind.safetensors").onnx
    for runtime in ("onnxruntime", "openvino"):
        for precision in ("fp32", "int8"):
            built = edgedet.build_engine(blind, runtime=runtime, precision=precision, data=patches)
            boxes, scores = Engine.read(built.engine).load(1).run()
            assert np.isfinite(boxes).all() and not scores.any()
            assert edgedet.profile(built.engine, data=patches).accuracy.map == 0
