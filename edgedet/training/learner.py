"""One detector with all that it takes to train it."""

from collections.abc import Mapping
from itertools import chain

import torch
from torch import Tensor, nn

from edgedet.models.detector import Detector
from edgedet.recipe import Recipe
from edgedet.training.assigners import Targets
from edgedet.training.device import Device
from edgedet.training.objective import Objective

BACKBONE_RATE = 0.1
FULL_RATE_WIDTH = 64
FULL_RATE_INPUTS = 3 * 3 * FULL_RATE_WIDTH
WEIGHT_DECAY = 0.05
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
        self.optimiser = torch.optim.AdamW(_groups(weights, recipe), fused=True)
        self.scaler = torch.amp.GradScaler(
            device.torch_device.type, enabled=device.dtype == torch.float16
        )

    def forward(self, images: Tensor, targets: Targets, maps: list[Tensor] | None = None) -> Tensor:
        return self.objective(self.detector, images, targets, maps)

    def descend(self, loss: Tensor, rate: float) -> bool:
        """Whether the gradients were sound. FP16's scaler expects some overflow, and skips it."""
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * rate
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.learned, GRADIENT_NORM, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return self.scaler.is_enabled() or bool(norm.isfinite())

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
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": each for name, each in state.items()}
        for name, value in self.scaler.state_dict().items():
            tensors[f"scaler/{name}"] = torch.tensor(value)
        return tensors

    def recall(self, memory: Mapping[str, Tensor]) -> None:
        self.load_state_dict(under("model", memory))
        for index, each in under("average", memory).items():
            self.average[int(index)].copy_(each)
        in_order = chain.from_iterable(group["params"] for group in self.optimiser.param_groups)
        state = {
            # The fused kernel walks a weight and its moments in step, so their layouts must agree.
            index: {
                name: torch.empty_like(weight).copy_(each) if name != "step" else each.clone()
                for name, each in saved.items()
            }
            for index, weight in enumerate(in_order)
            if (saved := under(f"optimiser/{index}", memory))
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        if scaler := under("scaler", memory):
            self.scaler.load_state_dict({name: each.item() for name, each in scaler.items()})


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name[len(start) :]: each for name, each in tensors.items() if name.startswith(start)}


def _groups(weights: Mapping[str, Tensor], recipe: Recipe) -> list[dict[str, object]]:
    """Pretrained weights move slower, and only weight matrices decay.

    Adam moves every weight alike, so a layer's output moves in proportion to its width. Wide necks,
    heads and fully connected layers take a lower rate to match (Yang et al., 2022).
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
        groups.setdefault((rate * recipe.learning_rate, decay), []).append(parameter)
    return [
        {"params": parameters, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
