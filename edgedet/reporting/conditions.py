"""What the figures depend on, in words."""

from collections.abc import Callable, Sequence

from edgedet.escaping import printable
from edgedet.host import describe_states
from edgedet.measure.record import Profile
from edgedet.reporting.names import field_cells
from edgedet.reporting.text import MISSING, counted, listing

_DETECTOR = {
    "backbone": "{}",
    "neck": "{} neck",
    "head": "{} head",
    "pooler": "{} pooler",
    "rois": "{} RoIs",
    "width": "width {}",
    "levels": "{}",
}
_OBJECTIVE = {"assigner": "{} assigner", "loss": "{} loss", "box_loss": "{} on boxes"}


def conditions(rows: Sequence[Profile]) -> dict[str, str]:
    """What the figures depend on, beyond the designs' differences. Every value is listed."""
    rows = [row for row in rows if not row.ruled_out] or rows
    detector, objective = _in_common(rows, _DETECTOR), _in_common(rows, _OBJECTIVE)
    gpu_state = describe_states([state for row in rows for state in row.gpu_states or ()])
    facts: dict[str, Callable[[Profile], str]] = {
        "Device": _device,
        "GPU state": lambda _: gpu_state,
        "Runtime": lambda row: f"{row.runtime} {row.protocol.runtime_version}",
        "Detector": lambda _: detector,
        "Objective": lambda _: objective,
        "Input": _input,
        "Training": lambda row: _training(row, rows),
        "Images": _images,
    }
    texts = {name: "; ".join(dict.fromkeys(map(fact, rows))) for name, fact in facts.items()}
    return {name: printable(text) for name, text in texts.items() if text}


def _in_common(rows: Sequence[Profile], phrases: dict[str, str]) -> str:
    values = {field: set(field_cells(rows, field)) for field in phrases}
    shared = [field for field, each in values.items() if len(each) == 1 and MISSING not in each]
    return ", ".join(phrases[field].format(*values[field]) for field in shared)


def _device(row: Profile) -> str:
    threads = row.protocol.threads
    return f"{row.device}, {counted(threads, 'thread')}" if threads else row.device


def _input(row: Profile) -> str:
    width, height = row.manifest.model.preprocessing.size
    model = row.manifest.model
    return f"{width}×{height}, batch {model.batch}, {len(model.classes)} classes"


def _training(row: Profile, rows: Sequence[Profile]) -> str:
    """With the seeds of all the rows that were trained like it."""
    text = _schedule(row)
    recipes = (each.manifest.model.recipe for each in rows if _schedule(each) == text)
    seeds = sorted({each.seed for each in recipes if each and row.manifest.model.trained_on})
    return f"{text}, seed{'s' * (len(seeds) > 1)} {listing([*map(str, seeds)])}" if seeds else text


def _schedule(row: Profile) -> str:
    model = row.manifest.model
    recipe, images = model.recipe, model.trained_on
    if recipe is None or images is None:
        return f"imported ({model.origin})" if model.is_trained else "none (random weights)"
    start = "pretrained backbone" if recipe.pretrained else "from scratch"
    if recipe.init is not None:
        start = f"fine-tuned from {recipe.init}"
    start += ", frozen for screening" * row.screening
    return f"{recipe.steps} steps of {recipe.batch} on {images.dataset}, {start}"


def _images(row: Profile) -> str:
    protocol, images = row.protocol, row.protocol.images
    source = "generated" if protocol.images_are_stand_ins else f"{images.dataset} {images.split}"
    return f"{source} ({images.images}), score threshold {protocol.score_threshold:g}"
