"""`--ray`: a study's trainings, spread over a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar
from unittest.mock import patch

import ray

from edgedet.datasets import shapes
from edgedet.datasets.dataset import Dataset
from edgedet.datasets.source import Data, open_dataset
from edgedet.errors import EdgedetError, InputError, gist
from edgedet.host import this_host
from edgedet.progress import Progress, silent
from edgedet.study.jobs import Job, T, Task
from edgedet.training.workshop import Workshop

LOCAL = "local"
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@dataclass(frozen=True)
class Blueprint:
    """What a worker needs to set up the same workshop. It reads the images for itself."""

    data: Data
    backbone_weights: Path | None
    device: str | None
    inputs: str
    snapshots: Path

    def with_absolute_paths(self) -> "Blueprint":
        is_file = not isinstance(self.data, Dataset) and self.data != shapes.NAME
        return replace(
            self,
            data=Path(str(self.data)).resolve() if is_file else self.data,
            backbone_weights=self.backbone_weights and self.backbone_weights.resolve(),
            snapshots=self.snapshots.resolve(),
        )


@dataclass(frozen=True)
class Cluster:
    blueprint: Blueprint
    progress: Progress
    side_by_side: ClassVar[bool] = True

    def run(
        self, name: str, task: Task[T], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Callable[[], T]]]:
        remote = ray.remote(_on_worker).options(**self._share(len(jobs)))
        blueprint = ray.put(self.blueprint.with_absolute_paths())
        waiting = {remote.remote(blueprint, task, job): job for job in jobs}
        while waiting:
            self.progress(f"{name} on Ray", 1 - len(waiting) / len(jobs))
            for ready in ray.wait(list(waiting), timeout=1.0)[0]:
                yield waiting.pop(ready), partial(_result, ready)

    def _share(self, jobs: int) -> dict[str, int]:
        """A GPU for each job, or else an even share of the cores that fits on any one node."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if self.blueprint.device != "cpu" and any(node.get("GPU") for node in nodes):
            return {"num_gpus": 1}
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU")] or [1]
        return {"num_cpus": max(1, min(*cores, sum(cores) // max(jobs, 1)))}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A caller's own connection to Ray is used as it is, and left open."""
    if ray.is_initialized():
        yield
        return
    try:
        with _on_loopback() if address == LOCAL else nullcontext():
            own = {"num_cpus": this_host().cores, "include_dashboard": False}
            try:
                ray.init(address, **_QUIET, **(own if address == LOCAL else {}))
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"Cannot reach Ray at {address} ({gist(error)}). "
                    f"Give its head's HOST:PORT, or {LOCAL} to start one here."
                ) from error
            yield
    finally:
        ray.shutdown()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ray has no options for either of these. If it renames them, this fails before it starts."""
    with (
        # Its mode for one machine, which binds to 127.0.0.1.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With no dashboard, this process only serves usage statistics. Even when they are off, it
        # asks three clouds' metadata services where it is running.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _on_worker(blueprint: Blueprint, task: Task[T], job: Job) -> T:
    advice = "Each worker needs this edgedet, and the same files at the same paths."
    try:
        dataset = open_dataset(blueprint.data)
    except InputError as error:
        raise InputError(f"On a Ray worker: {error} {advice}") from error
    workshop = Workshop(dataset, blueprint.backbone_weights, blueprint.device)
    if workshop.inputs != blueprint.inputs:
        raise InputError(f"A Ray worker would train on other data or weights. {advice}")
    if blueprint.snapshots.parent.is_dir():
        return task(workshop, job, blueprint.snapshots, silent)
    with TemporaryDirectory() as snapshots:
        return task(workshop, job, Path(snapshots), silent)


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise EdgedetError(f"Its Ray worker was lost ({gist(error)}). Run it again.") from error
