"""Checking what a study was asked for, so that a bad request costs no work."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from edgedet.deploy.choose import Target, choose_targets
from edgedet.designs.files import SUFFIX, is_unedited
from edgedet.designs.grid import listed
from edgedet.errors import InputError
from edgedet.storage import PathLike
from edgedet.study.work import MODELS

MOST_SEEDS = 32

Names = Sequence[str] | str | None


def require_seeds(seeds: int) -> None:
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds counts the trainings of each design. Give 1 to {MOST_SEEDS}.")


def require_screenable(models: object, options: Mapping[str, object]) -> None:
    if models is not None:
        raise InputError("--screen trains too briefly to stand beside --models. Give only one.")
    if options.get("frozen") is False:
        raise InputError("--screen and --no-frozen contradict. Give only one.")


def refuse_unused(training: Mapping[str, object], why: str) -> None:
    for name, value in training.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} is for training, {why}")


def targets_for(runtimes: Names, precisions: Names, screen: bool) -> tuple[list[Target], list[str]]:
    targets, notes = choose_targets(
        None if runtimes is None else listed("runtime", runtimes),
        None if precisions is None else listed("precision", precisions),
    )
    if screen and precisions is None:  # Guarding INT8 would take longer than the training.
        targets = [next(own) for _, own in groupby(targets, key=lambda target: target[0])]
    return targets, notes


def without_int8(targets: list[Target], notes: list[str], was_asked_for: bool) -> list[Target]:
    kept = [(runtime, precision) for runtime, precision in targets if precision != "int8"]
    if kept != targets:
        reason = "int8 needs images to calibrate on. Give the dataset as the first argument."
        if was_asked_for:
            raise InputError(f"A trained model in {reason}")
        notes.append(f"Skipped: {reason}")
    return kept


def refuse_edited_recipes(out: PathLike | None) -> None:
    for path in Path(out, MODELS).glob(f"*{SUFFIX}") if out else ():
        if not is_unedited(path):
            raise InputError(
                f"{path} was edited, and replacing its study would lose that. "
                "Move it elsewhere, or choose another --out."
            )
