"""The processes that share one training: those that torchrun started, or this one alone."""

import atexit
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from edgedet.errors import EdgedetError, InputError
from edgedet.training.device import Device

T = TypeVar("T")

# The others wait while the leader checks and scores images, which can take long.
PATIENCE = timedelta(hours=12)
LOOPBACK = 1  # the interface's index


@dataclass(frozen=True)
class Team:
    """Only the leader reads and writes results, so the others need not share its disk."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def require_sharing(self, batch: int) -> None:
        if batch % self.size or batch < 2 * self.size:
            least = self.size * max(2, -(-batch // self.size))
            raise InputError(
                f"{self.size} processes cannot share a batch of {batch} evenly, at two or more "
                f"images each. Give --batch {least}."
            )

    def averaging(self, module: nn.Module) -> nn.Module:
        """The module, made to start from the leader's weights and to average its gradients."""
        if self.size == 1:
            return module
        return DistributedDataParallel(module, find_unused_parameters=True)

    def mean(self, values: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(total)
        return (total / self.size).tolist()

    def from_leader(self, value: T | None) -> T:
        """The others' values are ignored."""
        box: list[Any] = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], EdgedetError):
            raise box[0]
        return box[0]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """For the leader: the others, who await its word, end with its error and no traceback."""
        try:
            yield
        except EdgedetError as error:
            with suppress(EdgedetError, RuntimeError):  # They may have failed alike, and be gone.
                self.from_leader(error)
            raise


def assemble(device: Device) -> Team:
    size = int(os.environ["WORLD_SIZE"]) if distributed.is_torchelastic_launched() else 1
    if size == 1:
        return Team()
    if not device.is_cpu:
        gpu, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if gpu >= gpus or device.torch_device.index is not None:
            raise InputError(
                f"Each of torchrun's processes takes a GPU of its own, and there are {gpus}. "
                f"Give --nproc-per-node {gpus} at most, and no GPU's number in --device."
            )
        torch.cuda.set_device(gpu)
    if int(os.environ["LOCAL_WORLD_SIZE"]) == size:
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(LOOPBACK))
    # It lasts as long as the process, so that a script may train again.
    if not distributed.is_initialized():
        backend = "gloo" if device.is_cpu else "cpu:gloo,cuda:nccl"
        distributed.init_process_group(backend, timeout=PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), size)
