"""Latency against mAP, or latency alone where nothing was scored."""

from collections.abc import Sequence
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from edgedet.measure.record import Profile
from edgedet.reporting.table import Table

IMAGE_FORMATS = ("png", "svg", "pdf")
CREATOR = "edgedet report"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
_MARKERS = {"fp32": "o", "fp16": "D", "bf16": "s", "int8": "^"}
_INK = "#444444"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names come from users
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.hashsalt": "edgedet",
}


def plot(rows: Sequence[Profile], table: Table, best: Profile | None, image_format: str) -> bytes:
    with matplotlib.rc_context(_STYLE):
        height = 4.4 if best else 1.2 + 0.3 * len(rows)
        figure = Figure(figsize=(7.6, height), dpi=150, layout="constrained")
        axes = figure.subplots()
        if best is None:
            _bars(axes, rows, table)
        else:
            _scatter(figure, axes, rows, table, best)
        image = BytesIO()
        figure.savefig(image, format=image_format, metadata={"Creator": CREATOR})
    return image.getvalue()


def _scatter(
    figure: Figure, axes: Axes, rows: Sequence[Profile], table: Table, best: Profile
) -> None:
    """One colour per design, with a line through its precisions."""
    designs: dict[str, list[tuple[float, float, str]]] = {}
    for index, row in enumerate(rows):
        if row.accuracy is not None and row.latency_ms.total is not None:
            point = (row.latency_ms.total.p50, row.accuracy.map)
            designs.setdefault(table.design(index), []).append((*point, row.precision))
            if row is best:
                axes.plot(*point, "o", markersize=17, fillstyle="none", color=_INK)

    keys = []
    for (design, points), colour in zip(designs.items(), cycle(_COLOURS), strict=False):
        latencies, maps, _ = zip(*sorted(points), strict=True)
        keys += axes.plot(latencies, maps, color=colour, alpha=0.55, linewidth=2, label=design)
        for latency, score, precision in points:
            axes.plot(latency, score, _MARKERS[precision], color=colour, markersize=8)
    keys += [
        Line2D([], [], marker=_MARKERS[precision], linestyle="", color=_INK, label=precision)
        for precision in dict.fromkeys(row.precision for row in rows)
    ]
    keys.append(
        Line2D(
            [],
            [],
            marker="o",
            markersize=12,
            fillstyle="none",
            linestyle="",
            color=_INK,
            label="best mAP",
        )
    )
    figure.legend(handles=keys, loc="outside right center")
    axes.set(xlabel="Median latency, image to boxes (ms)", ylabel="mAP")
    axes.margins(x=0.1, y=0.25)
    axes.set_xlim(0, 1.08 * max(point[0] for points in designs.values() for point in points))
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    axes.grid()


def _bars(axes: Axes, rows: Sequence[Profile], table: Table) -> None:
    designs = [table.design(index) for index in range(len(rows))]
    colour_of = dict(zip(dict.fromkeys(designs), cycle(_COLOURS), strict=False))
    bars = axes.barh(
        range(len(rows)),
        [row.latency_ms.engine.p50 for row in rows],
        color=[colour_of[design] for design in designs],
        tick_label=[table.name(index) for index in range(len(rows))],
    )
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.set(xlabel="Median engine latency (ms)")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.grid(axis="x")
