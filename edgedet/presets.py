"""Published detectors, as the options that make each its paper's model."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    summary: str
    options: Mapping[str, object]


_RESNET_FPN = {
    "backbone": "resnet50.a1_in1k",
    "neck": "fpn",
    "width": 256,
    "levels": "P3-P7",
    "loss": "focal",
}
_FCOS = {**_RESNET_FPN, "head": "fcos", "box_loss": "giou"}
_FASTER_RCNN = {
    **_RESNET_FPN,
    "levels": "P2-P6",
    "head": "rcnn",
    "rois": 1000,
    "assigner": "max-iou",
    "positive_iou": 0.7,
    "background_iou": 0.3,
    "loss": "ce",
    "samples": 256,
    "box_loss": "l1",
    "box_weight": 1.0,
    "nms_iou": 0.5,
    "crop": 1.0,  # An RoI head costs as much on part of an image.
}

PRESETS = {
    "retinanet": Preset(
        "ResNet-50, FPN, nine anchors and focal loss",
        {
            **_RESNET_FPN,
            "p6_from": "c5",
            "head": "retina",
            "assigner": "max-iou",
            "box_loss": "l1",
            "box_weight": 1.0,
            "nms_iou": 0.5,
        },
    ),
    "fcos": Preset(
        "ResNet-50, FPN, points and centerness",
        {**_FCOS, "assigner": "fcos", "box_weight": 1.0},
    ),
    "atss": Preset(
        "FCOS with one anchor a cell, chosen adaptively",
        {**_FCOS, "assigner": "atss", "coding": "deltas", "box_weight": 2.0},
    ),
    "paa": Preset(
        "ATSS with a mixture model, IoU and score voting",
        {**_FCOS, "assigner": "paa", "coding": "deltas", "quality": "iou", "box_weight": 1.3},
    ),
    "ota": Preset(
        "FCOS with optimal transport and IoU",
        {**_FCOS, "assigner": "ota", "quality": "iou", "box_weight": 2.0},
    ),
    "yolof": Preset(
        "ResNet-50's last map alone, and uniform matching",
        {
            "backbone": "resnet50.a1_in1k",
            "neck": "dilated",
            "width": 512,
            "levels": "P5",
            "head": "yolof",
            "assigner": "uniform",
            "loss": "focal",
            "box_loss": "giou",
            "box_weight": 1.0,
        },
    ),
    "efficientdet-d0": Preset(
        "EfficientNet-B0, BiFPN and a separable head",
        {
            "backbone": "efficientnet_b0.ra_in1k",
            "neck": "bifpn",
            "repeats": 3,
            "width": 64,
            "levels": "P3-P7",
            "head": "retina",
            "depth": 3,
            "separable": True,
            # RetinaNet's anchors, but on an input of 512 px and not 800.
            "anchor_scale": 800 / 512,
            "assigner": "max-iou",
            "background_iou": 0.5,
            "loss": "focal",
            "gamma": 1.5,
            # 50 × the mean Huber loss of the four offsets, at a delta of 0.1.
            "box_loss": "smooth-l1",
            "beta": 0.1,
            "box_weight": 1.25,
            "nms_iou": 0.5,
        },
    ),
    "faster-rcnn": Preset("ResNet-50, FPN, proposals and an RoI head", _FASTER_RCNN),
    "panet": Preset(
        "Faster R-CNN with both parts of PANet",
        {**_FASTER_RCNN, "neck": "panet", "pooler": "adaptive"},
    ),
    "augfpn": Preset(
        "Faster R-CNN with all three parts of AugFPN",
        {**_FASTER_RCNN, "neck": "augfpn", "pooler": "soft", "supervision": "consistent"},
    ),
}
