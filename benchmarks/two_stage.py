"""A Faster R-CNN's engine against torchvision's eager model, and what fixed-shape NMS costs.

    python -m benchmarks.two_stage DATA CHECKPOINT [--size 256x192] [--runtime openvino]

torchvision's model gets the checkpoint's weights, anchors and proposal counts, so both do the same
work. Give a size that the images fill: torchvision pads only to a multiple of 32.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, poolers, roi_align
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

import edgedet
from benchmarks.peers.race import Race, in_ms, timed
from edgedet.accuracy import detect_all, score
from edgedet.datasets.dataset import Split
from edgedet.datasets.source import open_dataset
from edgedet.defaults import SCORING_THRESHOLD
from edgedet.images import Image
from edgedet.manifest import CheckpointManifest
from edgedet.models.checkpoint import load_weights, read_manifest
from edgedet.models.detector import Detector
from edgedet.models.rois.align import CANONICAL_SIDE
from edgedet.models.rois.proposals import candidates_for, exact_nms, unrolled_nms
from edgedet.models.runner import TorchRunner
from edgedet.postprocess import Detections
from edgedet.predictor import Predictor
from edgedet.progress import silent
from edgedet.recipe import Recipe

ROUNDS = 7
Detect = Callable[[Image], Detections]


class Pyramid(nn.Module):
    def __init__(self, detector: Detector, width: int) -> None:
        super().__init__()
        self.body, self.out_channels = detector.backbone, width
        channels = [level.channels for level in detector.backbone.levels]
        self.fpn = FeaturePyramidNetwork(channels, width, LastLevelMaxPool())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.fpn({str(level): each for level, each in enumerate(self.body(images))})


def torchvision_twin(detector: Detector, recipe: Recipe, classes: int) -> Detect:
    anchors = AnchorGenerator([[1]] * 5, [[0.5, 1, 2]] * 5)
    halves = torch.tensor(detector.decode.anchors) / 2
    cell = torch.cat([0.5 - halves, 0.5 + halves], 1)
    anchors.cell_anchors = [stride * cell for stride in recipe.strides]
    scale = CANONICAL_SIDE * recipe.anchor_factor
    model = FasterRCNN(
        Pyramid(detector, recipe.width),
        1 + classes,
        *sorted(detector.size),
        image_mean=detector.backbone.mean,
        image_std=detector.backbone.std,
        rpn_anchor_generator=anchors,
        rpn_pre_nms_top_n_test=candidates_for(recipe.rois),
        rpn_post_nms_top_n_test=recipe.rois,
        box_roi_pool=MultiScaleRoIAlign(list("0123"), 7, 2, canonical_scale=scale),
        box_score_thresh=SCORING_THRESHOLD,
    )
    head = detector.second_stage.head
    *roi_weights, weight, bias = head.state_dict().values()
    roi_weights += [torch.cat([each[:4], each]) for each in (weight, bias)]  # a background box
    for module, values in (
        (model.backbone.fpn, detector.neck.state_dict().values()),
        (model.rpn, detector.head.state_dict().values()),
        (model.roi_heads, roi_weights),
    ):
        module.load_state_dict(dict(zip(module.state_dict(), values, strict=True)))
    # Its pooler has no such option, and half a cell's shift would spoil these weights' boxes.
    poolers.roi_align = partial(roi_align, aligned=True)
    model.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(image: Image) -> Detections:
        (found,) = model([torch.from_numpy(image).permute(2, 0, 1) / 255])
        boxes, scores, labels = (found[key].numpy() for key in ("boxes", "scores", "labels"))
        return Detections(boxes, scores, labels - 1)

    return detect


def suppression_cost(detector: Detector, manifest: CheckpointManifest, split: Split) -> None:
    model = detector.describe(manifest, batch=1)
    for suppression in (exact_nms, unrolled_nms):
        detector.second_stage.propose.suppression = suppression
        predictor = Predictor(TorchRunner(detector, model), model, SCORING_THRESHOLD)
        found = detect_all(predictor, split, silent)
        print(f"{suppression.__name__}: mAP {score(split, found).map:.4f}")


def race(ours: Detect, theirs: Detect, split: Split) -> None:
    def turn(detect: Detect) -> float:
        return median(timed(detect, each) for each in images)

    images = list(split.images())
    result = Race.run(partial(turn, ours), partial(turn, theirs), ROUNDS)
    print(result.line("Against torchvision", in_ms))
    maps = (score(split, list(map(detect, images))).map for detect in (ours, theirs))
    print("  mAP {:.3f} against {:.3f}".format(*maps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--size")
    parser.add_argument("--runtime")
    arguments = parser.parse_args()
    split = open_dataset(arguments.data).validation()
    manifest = read_manifest(arguments.checkpoint)
    recipe = manifest.recipe
    size = Recipe.of(size=arguments.size or recipe.size).size
    detector = load_weights(arguments.checkpoint, manifest, size)

    suppression_cost(detector, manifest, split)
    if (recipe.neck, recipe.pooler, recipe.levels) != ("fpn", "level", (2, 6)):
        print("torchvision has no model of this structure to time.")
        return
    with tempfile.TemporaryDirectory() as folder:
        onnx = edgedet.export(arguments.checkpoint, size=size, out=Path(folder, "model.onnx")).onnx
        built = edgedet.build_engine(onnx, runtime=arguments.runtime, out=Path(folder, "engine"))
        ours = edgedet.open_engine(built.engine, score_threshold=SCORING_THRESHOLD)
        theirs = torchvision_twin(detector, recipe, len(manifest.classes))
        print(f"{built.runtime} fp32")
        race(ours, theirs, split)


if __name__ == "__main__":
    main()
