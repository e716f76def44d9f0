"""From the names of a runtime and a precision to something that works on this machine."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, product

from edgedet.catalog import PRECISIONS, RUNTIMES
from edgedet.errors import EdgedetError, InputError, needs_extra, require_one_of
from edgedet.runtimes import Runtime


def load_runtime(name: str) -> Runtime:
    create = RUNTIMES.load(name)
    with needs_extra(RUNTIMES.parts[name].extra, f"The runtime {name}"):
        return create()


def fastest_runtime() -> str:
    *preferred, always_installed = RUNTIMES.parts
    for name in preferred:
        with suppress(EdgedetError):
            load_runtime(name).require_run()
            return name
    return always_installed


def runtime_for(name: str, precision: str) -> Runtime:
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
    runtimes: Sequence[str] | None, precisions: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """The (runtime, precision) pairs that can be run here, and why the others cannot.

    Runtimes differ in their precisions, so a pair may be left out; but not a whole name.
    """
    runtimes = runtimes or [fastest_runtime()]
    for name in runtimes:
        load_runtime(name).require_run()
    targets, refusals = [], {}
    for target in product(runtimes, precisions):
        try:
            runtime_for(*target)
            targets.append(target)
        except InputError as error:
            refusals[target] = error
    served = set(chain.from_iterable(targets))
    for target, refusal in refusals.items():
        if not served.issuperset(target):
            raise refusal
    return targets, [
        f"Skipped: {runtime} has no {precision} here." for runtime, precision in refusals
    ]
