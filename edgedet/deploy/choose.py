"""From the names of a runtime and a precision to something that works on this machine."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from edgedet.catalog import PRECISIONS, RUNTIMES
from edgedet.errors import EdgedetError, InputError, gist, needs_extra, require_one_of
from edgedet.host import is_jetson
from edgedet.runtimes import Runtime
from edgedet.runtimes.nvml import gpu_is_present

CHECKPOINT_SUFFIX = ".safetensors"

Target = tuple[str, str]  # a runtime and a precision


def load_runtime(name: str) -> Runtime[Any]:
    part = RUNTIMES.parts[RUNTIMES.check(name)]
    try:
        create = RUNTIMES.load(name)
        with needs_extra(part.extra, f"The runtime {name}"):
            return create()
    except EdgedetError as error:
        # In both cases, installing the extra would be gigabytes of no use.
        if "needs-gpu" in part.traits and not gpu_is_present():
            raise InputError(
                f"The runtime {name} builds and runs only on an NVIDIA GPU, and none was found. "
                f"On a machine with one, install the {part.extra} extra."
            ) from error
        if "in-jetpack" in part.traits and is_jetson() and error.__cause__:
            raise EdgedetError(
                f"The runtime {name} does not load ({gist(error.__cause__)}). On a Jetson it needs "
                "--system-site-packages and the cuda extra: see docs/jetson.md."
            ) from error
        raise


def is_checkpoint(model: Path) -> bool:
    return model.suffix.lower() == CHECKPOINT_SUFFIX


def takes_checkpoints(runtime: str) -> bool:
    return "checkpoints" in RUNTIMES.parts[RUNTIMES.check(runtime)].traits


def is_on_gpu(runtime: str) -> bool:
    return "on-gpu" in RUNTIMES.parts[runtime].traits


def fastest_runtime(for_checkpoint: bool = False) -> str:
    fitting = [name for name in RUNTIMES.parts if takes_checkpoints(name) == for_checkpoint]
    for name in fitting[:-1]:
        with suppress(EdgedetError):
            load_runtime(name).require_run()
            return name
    return fitting[-1]


def require_fitting(model: Path, runtime: str) -> None:
    if takes_checkpoints(runtime) and not is_checkpoint(model):
        raise InputError(
            f"The runtime {runtime} runs a checkpoint, and {model} is not one. "
            f"Give the {CHECKPOINT_SUFFIX} file from `edgedet train`."
        )
    if is_checkpoint(model) and not takes_checkpoints(runtime):
        raise InputError(
            f"The runtime {runtime} builds from ONNX, and {model} is a checkpoint. "
            "Make the ONNX file with `edgedet export`."
        )


def runtime_for(name: str, precision: str) -> Runtime[Any]:
    require_one_of("precision", precision, PRECISIONS)
    runtime = load_runtime(name)
    if precision not in runtime.precisions:
        raise InputError(
            f"The runtime {name} has no {precision} engines. "
            f"Choose from: {', '.join(runtime.precisions)}."
        )
    runtime.require_build(precision)
    return runtime


def choose_targets(
    runtimes: Sequence[str] | None, precisions: Sequence[str] | None
) -> tuple[list[Target], list[str]]:
    """The (runtime, precision) pairs that can be run here, and why the others cannot.

    Runtimes differ in their precisions, so a pair may be left out; but not a whole name.
    """
    targets, refusals = [], {}
    for name in runtimes or [fastest_runtime()]:
        runtime = load_runtime(name)
        runtime.require_run()
        for precision in precisions or runtime.usual_precisions:
            try:
                runtime_for(name, precision)
                targets.append((name, precision))
            except InputError as error:
                refusals[name, precision] = error
    served = set(chain.from_iterable(targets))
    for target, refusal in refusals.items():
        if not served.issuperset(target if precisions else target[:1]):
            raise refusal
    notes = [f"Skipped: {name} has no {precision} here." for name, precision in refusals]
    if not runtimes and not is_on_gpu(targets[0][0]) and gpu_is_present():
        notes.append("These figures are the CPU's, not the GPU's. `edgedet doctor` says why.")
    return targets, notes
