"""A loaded model: the one thing that differs between runtimes on the inference path."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from edgedet.errors import InputError
from edgedet.host import Gpu, GpuState
from edgedet.images import AnyImage, Image, is_on_gpu, require_rgb
from edgedet.manifest import Preprocessing
from edgedet.postprocess import Floats
from edgedet.preprocess import Placement, letterbox
from edgedet.records import Record

GPU_STAGES = ("upload", "compute", "download")
PROFILED_PASSES = 9
PROFILED_SECONDS = 0.15


class Layer(Record):
    """One layer of a compiled engine, which may fuse many of the graph's nodes."""

    name: str
    nodes: list[str]
    precision: str | None = None  # where the runtime says
    ms: float
    stage: str | None = None


def profiled_passes() -> Iterator[int]:
    """Enough for a median, unless the engine is slow."""
    deadline = time.perf_counter() + PROFILED_SECONDS
    for number in range(PROFILED_PASSES):
        yield number
        if time.perf_counter() > deadline:
            return


class Runner(ABC):
    """It allocates its input buffer once. The defaults are those of a CPU runtime."""

    images: Image  # [B, H, W, 3]
    threads: int | None = None  # as a CPU runtime reports them
    gpu: Gpu | None = None

    def place(
        self, images: Sequence[AnyImage], rule: Preprocessing, cuda_stream: int | None = None
    ) -> list[Placement]:
        """Resize up to a batch of images into the input."""
        return [self._place_one(image, slot, rule) for slot, image in enumerate(images)]

    @abstractmethod
    def run(self) -> tuple[Floats, Floats]:
        """Boxes [B, N, 4] and scores [B, N, C] for the input, valid until the next run."""

    def gpu_times(self) -> dict[str, float]:
        """The last run's milliseconds in each of `GPU_STAGES`."""
        return {}

    def gpu_state(self) -> GpuState | None:
        return None

    def layers(self) -> list[Layer] | None:
        """On the present input, in passes of their own, since timing them slows the engine."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free now what the garbage collector would free later."""

    def _place_one(self, image: AnyImage, slot: int, rule: Preprocessing) -> Placement:
        if not isinstance(image, np.ndarray):
            if is_on_gpu(image):
                raise InputError(
                    "This image is on a GPU, but the engine runs on the CPU. "
                    "Pass a NumPy array, or open a GPU engine."
                )
            raise InputError(f"An image must be a uint8 RGB array, not a {type(image).__name__}.")
        # OpenCV would resize anything else into a new array, and leave the buffer stale.
        require_rgb(image.shape, image.dtype)
        return letterbox(image, self.images[slot], rule)
