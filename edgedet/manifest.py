"""What travels with each artifact, so that no later command needs a flag repeated."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from edgedet import defaults
from edgedet.errors import InputError
from edgedet.host import Gpu
from edgedet.recipe import Recipe, Size
from edgedet.records import Record, Stored

METADATA_KEY = "edgedet"
ENGINE_INDEX = "manifest.json"
STUDY_INDEX = "study.json"
MOST_HASHES = 1024
LARGEST_BATCH = 256


def require_batch(batch: int) -> None:
    if not 1 <= batch <= LARGEST_BATCH:
        raise InputError(f"A model cannot take a batch of {batch}. Give 1 to {LARGEST_BATCH}.")


class ImageSet(Record):
    """Which images were used, without saying where they lie."""

    dataset: str
    split: str
    images: int
    # The lowest hashes of the images' files: all of a small set, and a fair sample of a large one.
    # After fine-tuning, also those of every earlier run.
    hashes: Annotated[str, Field(repr=False)]

    @classmethod
    def of(cls, dataset: str, split: str, hashes: Collection[str]) -> "ImageSet":
        lowest = " ".join(sorted(hashes)[:MOST_HASHES])
        return cls(dataset=dataset, split=split, images=len(hashes), hashes=lowest)

    def overlaps(self, hashes: Iterable[str]) -> bool:
        return not set(self.hashes.split()).isdisjoint(hashes)


class Preprocessing(Record):
    """Scale bilinearly. A letterbox keeps the aspect ratio, and pads what is left."""

    size: Size | tuple[PositiveInt, PositiveInt]  # An imported graph may have any size.
    # A plain letterbox puts the image at the top left.
    resize: Literal["letterbox", "centred-letterbox", "stretch"] = "letterbox"
    rounding: Literal["nearest", "down"] = "nearest"
    # Whether boxes are scaled back by the one factor from before rounding, and not axis by axis.
    one_scale: bool = False
    pad_value: int = 114


class Postprocessing(Record):
    """By default, every (box, class) pair over the threshold competes in per-class suppression."""

    labels_per_box: Literal["many", "one"] = "many"
    # A threshold that was frozen into an imported file, and holds however low the user's is.
    score_cutoff: float = 0.0
    candidates: PositiveInt = 1000
    nms_iou: float | None = defaults.NMS_IOU
    nms_across_classes: bool = False
    clip_before_nms: bool = True
    max_detections: PositiveInt = 100
    # Whether each survivor then moves to the weighted mean of the candidates around it.
    score_voting: bool = False

    @property
    def notes(self) -> list[str]:
        if not self.score_cutoff:
            return []
        return [
            f"Its exporter froze a score cut-off of {self.score_cutoff:g}, which lowers mAP and "
            "overrides any lower threshold. Export it without NMS to lift that."
        ]


def _as_trained(recipe: object) -> object:
    """A stored recipe that lacks these was trained without them, whatever the defaults are."""
    return {"crop": 1.0, "optimiser": "adamw"} | recipe if isinstance(recipe, dict) else recipe


StoredRecipe = Annotated[Recipe, BeforeValidator(_as_trained)]


class _Weights(Stored):
    trained_on: ImageSet | None
    origin: str | None = None  # the family that it was imported from

    @property
    def is_trained(self) -> bool:
        """Imported weights are trained, though nothing says on what."""
        return self.trained_on is not None or self.origin is not None


class CheckpointManifest(_Weights):
    remedy = "Make one with `edgedet train`."
    format: str = "edgedet-checkpoint"
    recipe: StoredRecipe
    classes: Annotated[list[str], Field(min_length=1)]
    # A key for its images, labels and starting weights. With the recipe, they decide the result.
    inputs: str | None = None


class ModelManifest(_Weights):
    remedy = "Make one with `edgedet export` or `edgedet import`."
    format: str = "edgedet-model"
    recipe: StoredRecipe | None  # An imported graph has none.
    classes: list[str]
    parameters: int
    batch: PositiveInt
    preprocessing: Preprocessing
    postprocessing: Postprocessing

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        width, height = self.preprocessing.size
        return self.batch, height, width, 3


# What was checked: the engine itself, or its ONNX graph where the engine cannot run.
Through = Literal["engine", "onnx"]


class Check(Record):
    """How an engine's precision was checked against FP32, and what that found."""

    # By mAP on labels, by agreement with FP32's detections, for finite outputs, or not at all.
    method: Literal["labels", "agreement", "finite", "none"] = "none"
    through: Through | None = None
    images: ImageSet | None = None
    # These are shares of FP32's mAP. `first_loss` is the loss before any layer was kept in float.
    max_drop: float | None = None
    first_loss: float | None = None
    loss: float | None = None
    standard_error: float | None = None
    float_layers: list[str] = Field(default_factory=list)


class StageSize(Record):
    parameters: int
    multiply_adds: int  # for one image


class EngineManifest(Stored):
    remedy = "Make an engine folder with `edgedet build-engine`."
    format: str = "edgedet-engine"
    model: ModelManifest
    source: str | None = Field(None, description="The name of the file that it was built from")
    source_sha256: str
    runtime: str
    runtime_version: str
    precision: str
    device: str
    gpu: Gpu | None = Field(None, description="The GPU that it was built for, if for any one")
    multiply_adds: int
    stages: dict[str, StageSize] | None = None
    int8_share: float
    int8_weight_bits: int | None
    calibrated_on: ImageSet | None
    check: Check = Check()
    files: dict[str, str] = Field(description="The SHA-256 of each of the runtime's files")

    @property
    def seen_images(self) -> list[ImageSet]:
        return [each for each in (self.model.trained_on, self.tuned_on) if each is not None]

    @property
    def tuned_on(self) -> ImageSet | None:
        """The check's images, which include those that it was calibrated on."""
        return self.check.images or self.calibrated_on


class StudyManifest(Stored):
    remedy = "Make one with `edgedet compare`."
    format: str = "edgedet-study"
    files: list[str]
    notes: list[str] = Field(description="Why rows are missing")
    budget_ms: float | None = None
    percentile: float = defaults.PERCENTILE
    command: str | None = None  # that repeats it
    # A key for its minutes and machine, if it trained by the clock.
    clock: str | None = None
