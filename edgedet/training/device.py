"""Where training runs, and in which mixed precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from edgedet.errors import InputError


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    dtype: torch.dtype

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
            return cls(device, torch.bfloat16 if has_bf16 else torch.float16)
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
            _DepthwiseInFp32() if is_mixed and self.is_cpu else nullcontext(),
        ):
            yield


class _DepthwiseInFp32(TorchFunctionMode):
    """oneDNN's BF16 gradient of a strided depthwise convolution is up to 80 times slower."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.conv2d and args[1].shape[1] == 1:
            with torch.autocast("cpu", enabled=False):
                output = function(args[0].float(), *args[1:], **(kwargs or {}))
            return output.bfloat16()
        return function(*args, **(kwargs or {}))
