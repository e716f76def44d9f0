"""One detector with all that it takes to train it."""

from collections.abc import Iterator, Mapping
from itertools import chain

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from edgedet.models.detector import Detector
from edgedet.recipe import Recipe
from edgedet.training.assigners import Targets
from edgedet.training.device import Device
from edgedet.training.objective import Objective
from edgedet.training.optimisers import optimisers_for

GRADIENT_NORM = 10.0
AVERAGE_EVERY = 4
# The average reaches back over about this share of the steps so far.
AVERAGE_SPAN = 0.05


class Learner(nn.Module):
    """Calling it gives a batch's loss. Layers that come in evaluation mode stay in it."""

    def __init__(self, detector: Detector, recipe: Recipe, classes: int, device: Device) -> None:
        super().__init__()
        self.detector, self.objective = detector, Objective(recipe, classes, device)
        self.recipe = recipe
        self.to(device.torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stem = detector.backbone.stem() if recipe.pretrained else []
        for layer in [detector.backbone] if recipe.frozen else stem:
            layer.eval().requires_grad_(False)
        weights = {
            name: each
            for name, each in chain(detector.named_parameters(), self.objective.named_parameters())
            if each.requires_grad
        }
        self.learned: list[Tensor] = list(weights.values())
        self.average = [each.detach().clone() for each in self.learned]
        self.optimisers = optimisers_for(detector, weights, recipe)
        self.scaler = torch.amp.GradScaler(
            device.torch_device.type, enabled=device.dtype == torch.float16
        )

    def forward(self, images: Tensor, targets: Targets, maps: list[Tensor] | None = None) -> Tensor:
        return self.objective(self.detector, images, targets, maps)

    def descend(self, loss: Tensor, rate: float) -> bool:
        """Whether the gradients were sound. FP16's scaler expects some overflow, and skips it."""
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(self.learned, GRADIENT_NORM, foreach=True)
        # Not the scaler's own step, which would skip only the optimiser that had the overflow.
        is_sound = bool(norm.isfinite())
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate
            if is_sound:
                optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        return is_sound or self.scaler.is_enabled()

    @torch.no_grad()
    def update_average(self, steps: int, is_last: bool) -> None:
        if steps % AVERAGE_EVERY == 0 or is_last:
            weight = min(1.0, AVERAGE_EVERY / (AVERAGE_SPAN * steps))
            torch._foreach_lerp_(self.average, self.learned, weight)

    @torch.no_grad()
    def adopt_average(self) -> None:
        torch._foreach_copy_(self.learned, self.average)

    def memory(self) -> dict[str, Tensor]:
        """All that the next step depends on."""
        tensors = {f"model/{name}": each for name, each in self.state_dict().items()}
        tensors |= {f"average/{index}": each for index, each in enumerate(self.average)}
        for index, (weight, optimiser) in enumerate(self._optimised()):
            state = optimiser.state.get(weight, {})
            tensors |= {f"optimiser/{index}/{name}": each for name, each in state.items()}
        for name, value in self.scaler.state_dict().items():
            tensors[f"scaler/{name}"] = torch.tensor(value)
        return tensors

    def recall(self, memory: Mapping[str, Tensor]) -> None:
        self.load_state_dict(under("model", memory))
        for key, each in under("average", memory).items():
            self.average[int(key)].copy_(each)
        for index, (weight, optimiser) in enumerate(self._optimised()):
            # The fused kernel walks a weight and its moments in step, so their layouts must agree.
            optimiser.state[weight] = {
                name: each.to(weight.device, copy=True)
                if name == "step"
                else torch.empty_like(weight).copy_(each)
                for name, each in under(f"optimiser/{index}", memory).items()
            }
        if scaler := under("scaler", memory):
            self.scaler.load_state_dict({name: each.item() for name, each in scaler.items()})

    def _optimised(self) -> Iterator[tuple[Tensor, Optimizer]]:
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                yield from ((weight, optimiser) for weight in group["params"])


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name[len(start) :]: each for name, each in tensors.items() if name.startswith(start)}
