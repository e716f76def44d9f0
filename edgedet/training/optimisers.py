"""Which weights learn by which rule, and how fast."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from edgedet.models.detector import Detector
from edgedet.models.heads.layers import Tower
from edgedet.recipe import Recipe

BACKBONE_RATE = 0.1
MUON_RATE = 2.0
FULL_RATE_WIDTH = 64
FULL_RATE_INPUTS = 3 * 3 * FULL_RATE_WIDTH
WEIGHT_DECAY = 0.05

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5
# The root mean square of Adam's updates, which Muon's are scaled to (Liu et al., 2025).
UPDATE_SIZE = 0.2


class Muon(Optimizer):
    """Momentum whose update moves equally in all its directions (Jordan et al., 2024).

    torch's own takes no convolutions, and works in BF16, which most CPUs only emulate.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = UPDATE_SIZE * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values moved to about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


def optimisers_for(
    detector: Detector, weights: Mapping[str, Tensor], recipe: Recipe
) -> list[Optimizer]:
    """Each group's `peak_lr` is its rate at the height of the schedule."""
    hidden = _hidden_convolutions(detector) if recipe.optimiser == "muon" else set()
    others = {name: each for name, each in weights.items() if each not in hidden}
    optimisers: list[Optimizer] = [AdamW(_groups(others, recipe, 1.0), fused=True)]
    if hidden:
        fresh = {name: each for name, each in weights.items() if each in hidden}
        optimisers.append(Muon(_groups(fresh, recipe, MUON_RATE), {}))
    return optimisers


def _hidden_convolutions(detector: Detector) -> set[Tensor]:
    """Muon does not suit output layers, and on a backbone it costs time and gains nothing."""
    towers = [each for each in detector.head.modules() if isinstance(each, Tower)]
    return {
        layer.weight
        for layer in nn.ModuleList([detector.neck, *towers]).modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.groups == 1
    }


def _groups(weights: Mapping[str, Tensor], recipe: Recipe, factor: float) -> list[dict[str, Any]]:
    """Pretrained weights move slower, and only weight matrices decay.

    Every weight moves about alike, so a layer's output moves in proportion to its width. Wide
    necks, heads and fully connected layers take a lower rate to match (Yang et al., 2022).
    """
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in weights.items():
        if name.startswith("backbone."):
            rate = BACKBONE_RATE if recipe.pretrained else 1.0
        elif parameter.ndim == 2:
            rate = min(1.0, FULL_RATE_INPUTS / parameter.shape[1])
        else:
            rate = min(1.0, FULL_RATE_WIDTH / recipe.width) if parameter.ndim > 1 else 1.0
        decay = WEIGHT_DECAY if parameter.ndim > 1 else 0.0
        groups.setdefault((factor * rate * recipe.learning_rate, decay), []).append(parameter)
    return [
        {"params": parameters, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
