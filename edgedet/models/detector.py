"""A whole detector. Its children are the stages that exported nodes are named after."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgedet.catalog import POOLERS
from edgedet.manifest import CheckpointManifest, ModelManifest, Postprocessing, Preprocessing
from edgedet.models.backbone import COARSEST_STRIDE, Backbone
from edgedet.models.features import Level, Predictions
from edgedet.models.heads.grids import GRIDS
from edgedet.models.rois.geometry import Geometry
from edgedet.models.rois.head import RoiHead
from edgedet.models.rois.stage import Refined, SecondStage
from edgedet.recipe import Recipe


class Detector(nn.Module):
    def __init__(
        self,
        recipe: Recipe,
        classes: int,
        backbone_weights: bool | Path = False,
        size: tuple[int, int] | None = None,
    ) -> None:
        """`size` is the input's, if not the one that the recipe trains at."""
        super().__init__()
        self.size = size or recipe.size
        self.backbone = Backbone(recipe.backbone, recipe.strides, self.size, backbone_weights)
        self.input = _Normalise(self.backbone.mean, self.backbone.std)
        is_two_stage, roi_levels = recipe.has("head", "two-stage"), self.roi_levels(recipe)
        # A proposal network makes its own levels beyond the backbone's.
        strides = [level.stride for level in roi_levels] if is_two_stage else recipe.strides
        self.neck = recipe.make("neck", self.backbone.levels, recipe.width, strides)
        pyramid = [Level(recipe.width, stride) for stride in recipe.strides]
        self.head = recipe.make("head", pyramid, classes)
        self.decode = self.head.decoder(recipe.anchor_factor)
        self.decode.grid = GRIDS[recipe.anchor_grid]
        self.second_stage = None
        if is_two_stage:
            pooler = POOLERS.load(recipe.setting("pooler"))(roi_levels, recipe.anchor_factor)
            head = RoiHead(pooler, classes)
            self.second_stage = SecondStage(head, self.size, recipe.setting("rois"))

    @staticmethod
    def roi_levels(recipe: Recipe) -> list[Level]:
        return [Level(recipe.width, each) for each in recipe.strides if each <= COARSEST_STRIDE]

    def forward(self, images: Tensor) -> Predictions | Refined:
        """`images` is uint8 RGB [B, H, W, 3]."""
        return self.from_maps(self.features(images))

    def features(self, images: Tensor) -> list[Tensor]:
        return self.backbone(self.input(images))

    def from_maps(self, maps: list[Tensor]) -> Predictions | Refined:
        pyramid, predictions = self.first_stage(maps)
        return predictions if self.second_stage is None else self.second_stage(pyramid, predictions)

    def first_stage(self, maps: list[Tensor]) -> tuple[list[Tensor], Predictions]:
        """The neck's maps, and what the dense head predicts from those."""
        pyramid = self.neck(maps)
        return pyramid, self.decode(self.head(pyramid))

    def stage_of(self, module: str) -> str:
        """By a module's dotted name. The second stage is part `head` and part `decode`."""
        child = module.partition(".")[0]
        if child != "second_stage":
            return child
        return "decode" if isinstance(self.get_submodule(module), Geometry) else "head"

    def describe(self, checkpoint: CheckpointManifest, batch: int) -> ModelManifest:
        return ModelManifest(
            recipe=checkpoint.recipe,
            classes=checkpoint.classes,
            trained_on=checkpoint.trained_on,
            origin=checkpoint.origin,
            parameters=sum(parameter.numel() for parameter in self.parameters()),
            batch=batch,
            preprocessing=Preprocessing(size=self.size),
            postprocessing=Postprocessing(
                nms_iou=checkpoint.recipe.nms_iou,
                score_voting=bool(checkpoint.recipe.setting("voting")),
            ),
        )


class Deployed(nn.Module):
    """A detector with an engine's outputs: boxes [B, N, 4] and scores [B, N, C]."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        predictions = self.detector(images)
        return predictions.boxes, predictions.scores


class _Normalise(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).float())
        self.register_buffer("variance", (255 * torch.tensor(std).float()) ** 2)

    def forward(self, images: Tensor) -> Tensor:
        # TensorRT accepts uint8 only if the cast comes before the transpose.
        planes = images.float().permute(0, 3, 1, 2)
        # One operator, which runtimes do several times faster than a Sub and a Div.
        return functional.batch_norm(planes, self.mean, self.variance)
