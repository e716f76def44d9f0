"""`predict`: boxes for an image, a folder or a video, as data and as pictures."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
from pydantic import ConfigDict, Field

from edgedet.defaults import SHOWING_THRESHOLD
from edgedet.deploy.engine import open_engine
from edgedet.deploy.video import VIDEO_SUFFIXES, Video, video_writer
from edgedet.drawing import draw
from edgedet.errors import InputError
from edgedet.images import IMAGE_SUFFIXES, Image, find_images, read_image
from edgedet.postprocess import Detections
from edgedet.predictor import Predictor
from edgedet.progress import Progress, silent, track
from edgedet.records import Record, Stored
from edgedet.storage import PathLike, files_in, new_folder, opens_with, require_outside, slug

INDEX = "predictions.json"


class Detection(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    box: tuple[float, float, float, float]
    score: float
    class_name: str = Field(validation_alias="class", serialization_alias="class")


class Prediction(Record):
    image: str
    frame: int | None = None
    detections: list[Detection]


class Predicted(Record):
    folder: Path
    predictions: list[Prediction]


class _Index(Stored):
    remedy = "Make them with `edgedet predict`."
    format: str = "edgedet-predictions"
    files: list[str]
    predictions: list[Prediction]


def predict(
    engine: PathLike,
    source: PathLike,
    *,
    score_threshold: float = SHOWING_THRESHOLD,
    threads: int | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> Predicted:
    """Detect objects, and save a copy of the source with the boxes drawn."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is nothing at {path}. Give an image, a folder or a video.")
    is_video = path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES
    if path.is_file() and not is_video and path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(
            f"{path} is not a known kind of image or video. "
            f"Give one of: {' '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)}."
        )
    require_outside(path, out)

    default = Path("predictions", slug(path.resolve().stem))
    with (
        open_engine(engine, score_threshold=score_threshold, threads=threads) as predictor,
        new_folder(out, default, INDEX, _Index) as draft,
    ):
        annotate = _annotate_video if is_video else _annotate_images
        predictions = list(annotate(predictor, path, draft.path, progress))
        _Index(files=files_in(draft.path), predictions=predictions).write(draft.path / INDEX)
    return Predicted(folder=draft.destination, predictions=predictions)


def _annotate_images(
    predictor: Predictor, source: Path, folder: Path, progress: Progress
) -> Iterator[Prediction]:
    root, paths = source.parent, [source]
    if source.is_dir():
        # Pictures that an earlier run drew inside the source are not more input.
        root, paths = (
            source,
            find_images(source, skip=lambda each: opens_with(_Index.read)(each / INDEX)),
        )
    images = map(read_image, track(paths, "Predicting", progress))
    for (picture, detections), path in zip(_annotate(predictor, images), paths, strict=True):
        target = folder / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())
        yield Prediction(image=str(path), detections=detections)


def _annotate_video(
    predictor: Predictor, source: Path, folder: Path, progress: Progress
) -> Iterator[Prediction]:
    video = Video(source)
    with ExitStack() as stack:
        for frame, (picture, detections) in enumerate(_annotate(predictor, video.frames())):
            if frame == 0:
                target = folder / f"{source.stem}.mp4"
                writer = stack.enter_context(video_writer(target, video.frame_rate, like=picture))
            writer.write(picture)
            progress("Predicting", min(frame / video.stated_frames, 0.99))
            yield Prediction(image=str(source), frame=frame, detections=detections)
    progress("Predicting", 1.0)


def _annotate(
    predictor: Predictor, images: Iterable[Image]
) -> Iterator[tuple[Image, list[Detection]]]:
    for image, found in predictor.stream(images):
        yield draw(image, found, predictor.classes), _as_records(found, predictor.classes)


def _as_records(found: Detections, classes: Sequence[str]) -> list[Detection]:
    return [
        Detection(box=box, score=score, class_name=classes[label])
        for box, score, label in zip(
            found.boxes.tolist(), found.scores.tolist(), found.labels, strict=True
        )
    ]
