"""Every part on offer, by name. Listing them imports none of them."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from edgedet.errors import needs_extra, require_one_of


@dataclass(frozen=True)
class Part:
    target: str
    summary: str
    extra: str = "train"


@dataclass(frozen=True)
class Shelf:
    kind: str
    package: str
    parts: dict[str, Part] = field(repr=False)

    def check(self, name: str) -> str:
        return require_one_of(self.kind, name, self.parts)

    def load(self, name: str) -> Any:
        part = self.parts[self.check(name)]
        with needs_extra(part.extra, f"The {self.kind} {name}"):
            return resolve_name(f"{self.package}.{part.target}")


NECKS = Shelf(
    "neck",
    "edgedet.models.necks",
    {
        "none": Part("none:NoFusion", "One projection per level and no fusion, as in SSD"),
        "fpn": Part("fpn:FPN", "A top-down path with lateral connections"),
        "panet": Part("panet:PANet", "FPN, then a bottom-up path, with GroupNorm"),
        "bifpn": Part("bifpn:BiFPN", "Repeated two-way fusion with learned weights"),
    },
)
HEADS = Shelf(
    "head",
    "edgedet.models.heads",
    {"lite": Part("lite:LiteHead", "Anchor-free, one 3×3 convolution per level, made for INT8")},
)
ASSIGNERS = Shelf(
    "assigner",
    "edgedet.training.assigners",
    {"tal": Part("tal:TaskAligned", "Picks the points that both classify and localise well")},
)
LOSSES = Shelf(
    "loss",
    "edgedet.training",
    {"quality-focal": Part("losses:quality_focal", "Focal loss towards a soft quality target")},
)
# Fastest first: the default runtime is the first that this machine can run.
RUNTIMES = Shelf(
    "runtime",
    "edgedet.runtimes",
    {
        "tensorrt": Part(
            "tensorrt:standard", "NVIDIA GPUs, build only: fp32, fp16, int8", "tensorrt"
        ),
        "tensorrt-rtx": Part(
            "tensorrt:rtx", "RTX GPUs, build only, with no GPU: fp32, fp16, int8", "tensorrt-rtx"
        ),
        "openvino": Part("openvino:OpenVino", "CPUs: fp32, bf16, int8", "openvino"),
        "onnxruntime": Part("onnxruntime:OnnxRuntime", "CPUs: fp32, int8"),
    },
)
PRECISIONS = ("fp32", "fp16", "bf16", "int8")
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Parts:
    necks: list[str]
    heads: list[str]
    assigners: list[str]
    losses: list[str]
    presets: list[str]
    runtimes: list[str]
    summaries: dict[str, dict[str, str]]


def list_parts() -> Parts:
    """The names that the options accept, with a line on each."""
    shelves = {
        "necks": NECKS,
        "heads": HEADS,
        "assigners": ASSIGNERS,
        "losses": LOSSES,
        "runtimes": RUNTIMES,
    }
    summaries = {
        group: {name: part.summary for name, part in shelf.parts.items()}
        for group, shelf in shelves.items()
    }
    names = {group: list(parts) for group, parts in summaries.items()}
    return Parts(**names, presets=[], summaries=summaries)
