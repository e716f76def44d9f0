"""The options that `train` and `compare` share.

Each defaults to None, so that a preset or a recipe can tell what the user left unsaid.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated

from typer import Option

from edgedet import catalog, defaults
from edgedet.cli.options import choices
from edgedet.presets import PRESETS

_SHAPED = f"{defaults.SIZE}, reshaped to fit the images"

# By panel of the help: each option's type, its help, and the default to show.
_PANELS: dict[str, dict[str, tuple[type, str, object]]] = {
    "Detector": {
        "preset": (str, f"A published detector. {choices(PRESETS)}", None),
        "recipe": (Path, "A TOML file of these options, such as a run saves.", None),
        "init": (Path, "A checkpoint to fine-tune, on any classes. For train only.", None),
        "backbone": (str, "Any timm model with feature maps.", defaults.BACKBONE),
        "backbone_weights": (Path, "timm weights from a file, for offline use.", None),
        "pretrained": (bool, "Start from the backbone's published weights.", "pretrained"),
        "frozen": (bool, "Leave the whole backbone as it starts.", "no-frozen"),
        "neck": (str, choices(catalog.NECKS.parts), defaults.NECK),
        "head": (str, choices(catalog.HEADS.parts), defaults.HEAD),
        "rois": (int, "Proposals per image.", None),
        "pooler": (str, f"For RoIs. {choices(catalog.POOLERS.parts)}", None),
        "width": (int, "Channels in the neck and head.", defaults.WIDTH),
        "levels": (str, "Such as P3-P7, or P5.", "P{}-P{}".format(*defaults.LEVELS)),
        "size": (str, "Input side, or WIDTHxHEIGHT, in multiples of 32.", _SHAPED),
    },
    "Training": {
        "minutes": (float, "Train each detector this long.", f"{defaults.MINUTES:g}"),
        "epochs": (int, "Or for this many passes over the images.", None),
        "steps": (int, "Or for this many batches.", None),
        "assigner": (str, choices(catalog.ASSIGNERS.parts), defaults.ASSIGNER),
        "loss": (str, f"For classes. {choices(catalog.LOSSES.parts)}", defaults.LOSS),
        "box_loss": (str, choices(catalog.BOX_LOSSES.parts), defaults.BOX_LOSS),
        "supervision": (str, choices(catalog.SUPERVISIONS.parts), defaults.SUPERVISION),
        "batch": (int, "Images per step.", defaults.BATCH),
        "crop": (float, "Train on this share of each side, or more for big boxes.", defaults.CROP),
        "optimiser": (str, "muon for the neck and head, or adamw for all.", defaults.OPTIMISER),
        "learning_rate": (float, "The peak rate.", defaults.LEARNING_RATE),
        "seed": (int, "Fixes the first weights and the batches.", defaults.SEED),
        "device": (str, "cpu, cuda or cuda:N.", "cuda if present"),
    },
    "Details of the parts": {
        "repeats": (int, "BiFPN's layers.", None),
        "p6_from": (str, "p5, or the backbone's c5.", None),
        "shared": (bool, "One head for all levels, or one for each as in SSD.", None),
        "depth": (int, "Convolutions in each of the head's towers.", None),
        "separable": (bool, "EfficientDet's kind of tower.", None),
        "group_norm": (bool, "GroupNorm in the towers.", None),
        "coding": (str, "Boxes as distances from a point, or deltas on an anchor.", None),
        "quality": (str, "What the quality branch learns: centerness or iou.", None),
        "anchor_scale": (float, "A factor on anchors and size ranges.", 1),
        "anchor_grid": (str, "Anchors at cells' centres, or as in torchvision.", "centres"),
        "nms_iou": (float, "Suppress boxes that overlap more.", defaults.NMS_IOU),
        "positive_iou": (float, "Anchors from this IoU are positive.", None),
        "background_iou": (float, "Anchors under this IoU are background.", None),
        "voting": (bool, "Refine boxes by score voting.", None),
        "alpha": (float, "The weight of positives.", None),
        "gamma": (float, "How far easy examples are played down.", None),
        "samples": (int, "Learn from so many random priors of an image; 0 is all.", None),
        "beta": (float, "Where the box loss turns from squared to linear.", None),
        "box_weight": (float, "The box loss's weight.", defaults.BOX_WEIGHT),
    },
}


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show these to Typer in place of the command's `**keywords`."""
    *own, _ = signature(command).parameters.values()
    shared = [
        _parameter(name, panel, *details)
        for panel, options in _PANELS.items()
        for name, details in options.items()
    ]
    command.__signature__ = signature(command).replace(parameters=own + shared)  # type: ignore[attr-defined]
    return command


def _parameter(name: str, panel: str, kind: type, text: str, default: object) -> Parameter:
    shown = _defaults_by_part(name) if default is None else str(default)
    option = Option(help=text, rich_help_panel=panel, show_default=shown or False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _defaults_by_part(option: str) -> str:
    return ", ".join(
        f"{name}: {str(part.defaults[option]).lower()}"
        for shelf in catalog.PARTS.values()
        for name, part in shelf.parts.items()
        if option in part.defaults
    )
