"""Any timm model with feature maps, as a backbone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.format import get_channel_dim
from timm.models import load_state_dict
from timm.models._efficientnet_blocks import ConvBnAct
from torch import Tensor, nn

from edgedet.errors import EdgedetError, InputError, gist, suggestion
from edgedet.models.features import Level
from edgedet.quiet import quietly

COARSEST_STRIDE = 32


class Backbone(nn.Module):
    """Normalised images [B, 3, H, W] to one map [B, C, H/s, W/s] per stride s."""

    gains: Tensor

    def __init__(
        self, name: str, strides: Sequence[int], size: tuple[int, int], weights: bool | Path
    ) -> None:
        """`weights` is a file of them, or whether to fetch the published ones."""
        super().__init__()
        wanted = [stride for stride in strides if stride <= COARSEST_STRIDE]
        self.body = _create(name, wanted, size, weights)
        self.channel_axis = get_channel_dim(getattr(self.body, "output_fmt", "NCHW"))
        self.mean = self.body.pretrained_cfg["mean"]
        self.std = self.body.pretrained_cfg["std"]

        channels = self.body.feature_info.channels()
        channels[-1] = _drop_classifier_expansion(self.body) or channels[-1]
        self.levels = [Level(*level) for level in zip(channels, wanted, strict=True)]
        self.register_buffer("gains", torch.ones(len(wanted)))
        self._require_size(name, size)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body(images)
        if self.channel_axis != 1:
            maps = [each.permute(0, 3, 1, 2) for each in maps]
        return [each * self.gains[level] for level, each in enumerate(maps)]

    @torch.no_grad()
    def level_out(self, images: Tensor) -> None:
        """Set the gains, once before training, so that each map's root mean square is 1.

        Necks and heads are initialised for that. MobileNetV4's coarse maps are ten times its fine
        one, which they would drown, and they kill the ReLUs of a head that has no normalisation.
        """
        sizes = torch.stack([each.square().mean().sqrt() for each in self(images)])
        self.gains /= sizes.where(sizes > 0, 1)

    def freeze_statistics(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()

    def stem(self) -> list[nn.Module]:
        """The layers up to the stride-4 map: the costliest to train and the least specific."""
        ends = [each["module"] for each in self.body.feature_info.info if each["reduction"] <= 4]
        # timm's wrapper may have flattened "stages.0" into "stages_0".
        prefixes = tuple(f"{name}.".replace(".", "_") for name in ends)
        names, modules = zip(*self.body.named_modules(), strict=True)
        within = [f"{name}.".replace(".", "_").startswith(prefixes) for name in names]
        count = max((index + 1 for index, found in enumerate(within) if found), default=0)
        return [each for each in modules[:count] if list(each.parameters(recurse=False))]

    def _require_size(self, name: str, size: tuple[int, int]) -> None:
        try:
            with torch.no_grad():
                self.eval()(torch.zeros(1, 3, size[1], size[0]))
        except (AssertionError, RuntimeError) as error:
            raise InputError(
                f"The backbone {name} cannot take {size[0]}×{size[1]} images ({gist(error)}). "
                "Choose another size or backbone."
            ) from error
        self.train()


def has_fixed_size(name: str) -> bool:
    """Whether it is built for one size of input, as many transformers are."""
    config = timm.get_pretrained_cfg(name)
    return config is not None and config.fixed_input_size


def _create(name: str, strides: list[int], size: tuple[int, int], weights: bool | Path) -> Any:
    if not timm.is_model(name):
        raise InputError(
            f"Unknown backbone {name!r}.{suggestion(name, timm.list_models())} "
            "timm.list_models() gives the names."
        )
    try:
        options: dict[str, Any] = {"features_only": True}
        if has_fixed_size(name):
            options["img_size"] = size[::-1]
        with quietly():
            probe: Any = timm.create_model(name, **options)
        available = [each["reduction"] for each in probe.feature_info.info]
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"timm cannot make {name} as a backbone ({gist(error)}). Choose another."
        ) from error
    if not set(strides) <= set(available):
        raise InputError(
            f"The backbone {name} has maps at strides {sorted(set(available))}, and the detector "
            f"needs {strides}. Choose a hierarchical one, such as resnet18."
        )
    # By stride, since the same index means different strides in different families.
    index_of = {stride: index for index, stride in enumerate(available)}
    options["out_indices"] = [index_of[stride] for stride in strides]
    with quietly():
        if isinstance(weights, Path):
            return _create_from_file(name, options, weights)
        try:
            return timm.create_model(name, pretrained=weights, **options)
        except Exception as error:  # The hub's client has no one base class for its failures.
            raise EdgedetError(
                f"Could not fetch the weights of {name} ({gist(error)}). "
                "Pass a copy with --backbone-weights FILE, or use --no-pretrained."
            ) from error


def _create_from_file(name: str, options: dict[str, Any], file: Path) -> Any:
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give timm's model.safetensors for {name}.")
    try:
        overlay = {"state_dict": load_state_dict(str(file), weights_only=True), "source": None}
        # timm skips missing keys in some families. Two starts agree only if all was loaded.
        first, second = (
            timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
            for _ in range(2)
        )
    except Exception as error:  # Unpickling a wrong file can raise nearly anything.
        raise InputError(
            f"{file} is cut off or does not hold the weights of {name} ({gist(error)}). "
            "Give timm's model.safetensors for this backbone."
        ) from error
    for key, parameter in first.named_parameters():
        if not torch.equal(parameter, second.get_parameter(key)):
            raise InputError(
                f"{file} does not hold the weights of {name}: it lacks {key}. "
                "Give timm's model.safetensors for this backbone, or name its own with --backbone."
            )
    return first


def _drop_classifier_expansion(body: nn.Module) -> int | None:
    """Remove the wide 1×1 that ends a MobileNet, and return the channels that remain.

    It exists to feed the classifier; a neck would only project it straight back down.
    """
    stages = getattr(body, "blocks", None)
    if not isinstance(stages, nn.Sequential) or not isinstance(stages[-1], nn.Sequential):
        return None
    last, *others = stages[-1]
    if others or not isinstance(last, ConvBnAct) or last.conv.kernel_size != (1, 1):
        return None
    stages[-1] = nn.Identity()
    return int(last.conv.in_channels)
