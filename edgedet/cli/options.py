"""Options that several commands share. Each is named as the library's keyword is."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edgedet import catalog, defaults

DATA_HELP = "A COCO JSON file, a dataset folder, or 'shapes', the built-in set."


def choices(shelf: catalog.Shelf) -> str:
    return ", ".join(shelf.parts)


def detector(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Detector", **settings)


def training(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="Training", **settings)


Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
EngineFolder = Annotated[Path, Argument(help="An engine folder from build-engine.")]
ScoreThreshold = Annotated[float, Option(help="Drop detections that score no more than this.")]
Threads = Annotated[int | None, Option(help="CPU threads.", show_default="one per core")]

Backbone = Annotated[str, detector("Any timm model with feature maps.")]
BackboneWeights = Annotated[Path | None, detector("timm weights from a file, for offline use.")]
Pretrained = Annotated[bool, detector("Start from the backbone's published weights.")]
Head = Annotated[str, detector(f"One of: {choices(catalog.HEADS)}.")]
Width = Annotated[int, detector("Channels in the neck and head.")]
Size = Annotated[
    str | None,
    detector("Input side, or WIDTHxHEIGHT, in multiples of 32.", show_default=str(defaults.SIZE)),
]

Minutes = Annotated[
    float | None, training("Train each detector this long.", show_default=f"{defaults.MINUTES:g}")
]
Epochs = Annotated[int | None, training("Or for this many passes over the images.")]
Steps = Annotated[int | None, training("Or for this many batches.")]
Assigner = Annotated[str, training(f"One of: {choices(catalog.ASSIGNERS)}.")]
Loss = Annotated[str, training(f"The class loss. One of: {choices(catalog.LOSSES)}.")]
Batch = Annotated[int, training("Images per step.")]
LearningRate = Annotated[float, training("AdamW's peak rate.")]
Seed = Annotated[int, training("Fixes the first weights and the batches.")]
Device = Annotated[str | None, training("cpu, cuda or cuda:N.", show_default="cuda if present")]
