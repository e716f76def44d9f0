"""Options that several commands share. Each is named as the library's keyword is."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DATA_HELP = "A COCO, Pascal VOC or YOLO folder, its annotation file, or 'shapes', the built-in set."


def choices(names: Iterable[str]) -> str:
    return f"One of: {', '.join(names)}."


def axis(text: str = "Comma-separated.") -> Any:
    return Option(help=text, rich_help_panel="What to vary (by default, every neck)")


Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
EngineFolder = Annotated[Path, Argument(help="An engine folder from build-engine.")]
ScoreThreshold = Annotated[float, Option(help="Drop detections that score no more than this.")]
Threads = Annotated[int | None, Option(help="For a CPU runtime.", show_default="one per core")]
MaxDrop = Annotated[
    float, Option(help="The share of FP32's mAP that a precision may lose. 1 skips the check.")
]
BudgetMs = Annotated[
    float | None, Option(help="The most that a frame may take, from a decoded image to its boxes.")
]
Percentile = Annotated[float, Option(help="The percentile of frames that must fit the budget.")]
Workspace = Annotated[
    int | None,
    Option(help="The most scratch memory for TensorRT.", show_default="a quarter of the GPU's"),
]
