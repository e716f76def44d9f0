"""A PyTorch detector's costs, by stage."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from edgedet.models.detector import Detector


@contextmanager
def metered(detector: Detector, meter: Callable[[], float]) -> Iterator[dict[str, float]]:
    """How far `meter` advances within each stage, not counting another stage that it calls."""
    spent: dict[str, float] = defaultdict(float)
    running: list[str] = []
    last = 0.0

    def switch(stage: str | None, *_: object) -> None:
        nonlocal last
        now = meter()
        if running:
            spent[running[-1]] += now - last
        last = now
        if stage is None:
            running.pop()
        else:
            running.append(stage)

    with ExitStack() as hooks:
        for name, module in detector.named_modules():
            stage, parent = detector.stage_of(name), name.rpartition(".")[0]
            if stage != detector.stage_of(parent):
                hooks.enter_context(module.register_forward_pre_hook(partial(switch, stage)))
                hooks.enter_context(module.register_forward_hook(partial(switch, None)))
        yield spent


def parameters_by_stage(detector: Detector) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    for name, parameter in detector.named_parameters():
        counts[detector.stage_of(name.rpartition(".")[0])] += parameter.numel()
    return counts
