"""Where training runs, and in which mixed precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from edgedet.errors import InputError
from edgedet.host import this_host

MOST_WORKERS = 8


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype
    # Processes that make batches. On a CPU they would only take cores from training.
    workers: int = 0

    @classmethod
    def named(cls, name: str | None) -> "Device":
        """CUDA if there is a GPU, unless `name` says otherwise."""
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        valid = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
        name = name or ("cuda" if gpus else "cpu")
        if name not in valid:
            raise InputError(f"PyTorch finds no device {name!r} here. Use: {', '.join(valid)}.")
        device = torch.device(name)
        if device.type == "cuda":
            has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
            workers = min(MOST_WORKERS, this_host().cores - 1)
            return cls(device, torch.bfloat16 if has_bf16 else torch.float16, workers)
        # Without these instructions BF16 is emulated, and slower than FP32.
        has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return cls(device, torch.bfloat16 if has_bf16 else torch.float32)

    @property
    def is_cpu(self) -> bool:
        return self.torch_device.type == "cpu"

    @contextmanager
    def mixed_precision(self) -> Iterator[None]:
        is_mixed = self.dtype != torch.float32
        with (
            torch.autocast(self.torch_device.type, self.dtype, enabled=is_mixed),
            _CpuKernels() if self.is_cpu else nullcontext(),
        ):
            yield


class _CpuKernels(TorchFunctionMode):
    """Steers any model's layers around faulty or slow gradients."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.group_norm:  # up to four times slower in BF16 than in FP32
            return function(args[0].float(), *args[1:], **kwargs).to(args[0].dtype)
        return (_conv2d if function is torch.conv2d else function)(*args, **kwargs)


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    # A strided 1×1 on few channels, as in RepVGG's stem, corrupts the heap. Slicing is the same.
    if weight.shape[2:] == (1, 1) and padding in (0, (0, 0)) and stride not in (1, (1, 1)):
        down, across = (stride, stride) if isinstance(stride, int) else stride
        input, stride = input[..., ::down, ::across], 1
    # A strided depthwise convolution is up to 80 times slower in BF16 than in FP32.
    # And a strided one on a map one cell wide leaves garbage in its weights' gradient.
    if (weight.shape[1] == 1 or input.shape[-1] == 1) and torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):
            output = torch.conv2d(input.float(), weight, bias, stride, padding, dilation, groups)
        return output.bfloat16()
    return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
