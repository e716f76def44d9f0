"""The folder that one engine is built in, as often as its check needs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from edgedet.errors import EdgedetError
from edgedet.host import this_host
from edgedet.manifest import EngineManifest, ModelManifest, StageSize
from edgedet.runner import Runner
from edgedet.runtimes import Order, Runtime
from edgedet.storage import files_in, sha256


@dataclass(frozen=True)
class Site:
    source: Path
    model: ModelManifest
    multiply_adds: int
    runtime_name: str
    runtime: Runtime[Any]
    order: Order

    @property
    def can_run(self) -> bool:
        try:
            self.runtime.require_run()
        except EdgedetError:
            return False
        return True

    def build(self, model: object, float_nodes: Collection[str] = ()) -> EngineManifest:
        """In place of the last attempt."""
        folder = self.order.folder
        for name in files_in(folder):
            (folder / name).unlink()  # A runtime may still have it mapped.
        self.order.progress("Building", 0.0)
        self.runtime.build(model, replace(self.order, float_nodes=float_nodes))
        return EngineManifest(
            model=self.model,
            source=self.source.name,
            source_sha256=self._source_sha256,
            runtime=self.runtime_name,
            runtime_version=self.runtime.version,
            precision=self.order.precision,
            device=self.runtime.device(),
            gpu=self.runtime.gpu(),
            multiply_adds=self.multiply_adds,
            stages=self._stage_sizes,
            int8_share=0.0,
            int8_weight_bits=None,
            calibrated_on=None,
            files={name: sha256(folder / name) for name in files_in(folder)},
        )

    def open(self, manifest: EngineManifest) -> Runner:
        return self.runtime.open(self.order.folder, manifest, this_host().cores)

    @cached_property
    def _stage_sizes(self) -> dict[str, StageSize]:
        return self.runtime.stage_sizes(self.source)

    @cached_property
    def _source_sha256(self) -> str:
        return sha256(self.source)
