"""What must be equal before rows may be ranked."""

from collections.abc import Callable, Hashable, Sequence

from edgedet.escaping import printable
from edgedet.measure.record import Profile
from edgedet.reporting.contenders import widest_stage
from edgedet.reporting.text import counted, listing

# What must be equal, and how to say it. None is for a row that it does not apply to.
Trait = Callable[[Profile], tuple[Hashable, str] | None]


def _machine(row: Profile) -> tuple[Hashable, str]:
    host = row.host
    text = f"{host.cpu} ({counted(host.cores, 'core')}, {host.system} {host.architecture})"
    return text, text


def _cpu(row: Profile) -> tuple[Hashable, str] | None:
    return None if row.gpu else (row.device, row.device)


def _gpu(row: Profile) -> tuple[Hashable, str] | None:
    return (row.gpu, f"{row.gpu} with {row.gpu.memory_mib} MiB") if row.gpu else None


def _images(row: Profile) -> tuple[Hashable, str]:
    images = row.protocol.images
    text = f"{images.dataset} {images.split} ({counted(images.images, 'image')})"
    return (images.hashes, images.images), text


def _labels(row: Profile) -> tuple[Hashable, str] | None:
    if (detail := row.accuracy_detail) is None:
        return None
    return (detail.truth, len(detail.draws)), counted(
        sum(each.objects for each in detail.classes.values()), "object"
    )


def _threshold(row: Profile) -> tuple[Hashable, str]:
    return row.protocol.score_threshold, f"{row.protocol.score_threshold:g}"


# Within each, a later difference would only follow from an earlier one.
_OF_ANY_TIME: list[dict[str, Trait]] = [
    {"machines": _machine, "devices": _cpu},
    {"GPUs": _gpu},
]
# An engine alone takes as long on any image, at any threshold.
_OF_DETECTIONS: list[dict[str, Trait]] = [
    {"images": _images, "labels": _labels},
    {"score thresholds": _threshold},
]


def differences(rows: Sequence[Profile]) -> list[str]:
    """Each as "different machines: A and B". A CPU and a GPU of one machine are no difference."""
    kinds = _OF_ANY_TIME + _OF_DETECTIONS * (widest_stage(rows) == "total")
    return [found for traits in kinds if (found := _first_difference(rows, traits))]


def _first_difference(rows: Sequence[Profile], traits: dict[str, Trait]) -> str | None:
    for things, trait in traits.items():
        values = dict(filter(None, map(trait, rows)))
        if len(values) > 1:
            texts = list(dict.fromkeys(values.values()))
            said = listing(texts) if len(texts) > 1 else f"{len(values)} versions of {texts[0]}"
            return printable(f"different {things}: {said}")
    return None
