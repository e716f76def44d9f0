"""The plot as an image: latency against mAP, or latency alone where nothing was scored."""

import textwrap
from collections.abc import Callable
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from edgedet.measure.noise import latency
from edgedet.reporting.chart import LONGEST_LABEL, Chart, colour_groups
from edgedet.reporting.contenders import widest_stage
from edgedet.reporting.findings import Findings
from edgedet.reporting.fonts import fonts_for
from edgedet.reporting.text import shortened

IMAGE_FORMATS = ("png", "svg", "pdf")
CREATOR = "edgedet report"
_MARKERS = {"fp32": "o", "fp16": "D", "bf16": "s", "int8": "^"}
_INK, _ALARM = "#333840", "#c23b3b"
_RING: dict[str, Any] = {"marker": "o", "fillstyle": "none", "linestyle": "", "color": _INK}
_FRONT: dict[str, Any] = {"color": _INK, "alpha": 0.5, "linewidth": 1.2}
_TALLEST_INCHES = 100
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names come from users
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "svg.hashsalt": "edgedet",
}


def plot(findings: Findings, image_format: str) -> bytes:
    decision, chart = findings.decision, Chart.of(findings)
    families, escapes = fonts_for("".join(each.name for each in decision.standings))

    def legible(text: str) -> str:
        return shortened(text.translate(escapes), LONGEST_LABEL)

    with matplotlib.rc_context({**_STYLE, "font.family": families}):
        height = 5 if chart else min(1.5 + 0.28 * len(decision.standings), _TALLEST_INCHES)
        figure = Figure(figsize=(8.4, height), dpi=150, layout="constrained")
        title = textwrap.fill(decision.verdict.translate(escapes), 100, max_lines=2)
        figure.suptitle(title, x=0.01, ha="left", fontsize=10.5)
        axes = figure.subplots()
        if chart is None:
            _bars(axes, findings, legible)
        else:
            _scatter(axes, chart)
            figure.legend(handles=_keys(chart, findings, legible), loc="outside right center")
            _label(figure, axes, chart, legible)
        image = BytesIO()
        figure.savefig(image, format=image_format, metadata={"Creator": CREATOR})
    return image.getvalue()


def _scatter(axes: Axes, chart: Chart) -> None:
    if chart.front:
        axes.plot(*zip(*chart.front, strict=True), **_FRONT)
    if chart.budget is not None:
        axes.axvspan(chart.budget, 1, color=_ALARM, alpha=0.05, linewidth=0)
        axes.axvline(chart.budget, color=_ALARM, linestyle="--", linewidth=1)
    for point in reversed(chart.points):
        x, y, colour = point.x[1], point.y[1], point.colour
        axes.plot(point.x, [y] * 3, [x] * 3, point.y, color=colour, alpha=0.35, linewidth=1.2)
        marker, alpha = _MARKERS.get(point.precision, "o"), 0.45 if point.is_out else 1
        axes.plot(x, y, marker, color=colour, alpha=alpha, markersize=7, clip_on=False, zorder=3)
        if point.is_chosen:
            axes.plot(x, y, markersize=17, clip_on=False, **_RING)
    for axis, scale in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_ticks(*zip(*scale.ticks, strict=True))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=chart.x_title, ylabel=chart.y_title)
    axes.grid()


def _keys(chart: Chart, findings: Findings, legible: Callable[[str], str]) -> list[Artist]:
    decision = findings.decision
    keys: list[Artist] = [
        Patch(color=colour, label=legible(name)) for name, colour in chart.colours.items()
    ]
    keys += [
        Line2D([], [], marker=_MARKERS.get(each, "o"), ls="", color=_INK, label=legible(each))
        for each in chart.precisions
    ]
    if chart.front:
        keys.append(Line2D([], [], label="Pareto front", **_FRONT))
    if chart.budget is not None:
        keys.append(
            Line2D([], [], color=_ALARM, ls="--", label=f"{decision.budget.ms:g} ms budget")
        )
    if chart.points[0].is_chosen:
        label = "recommended" if decision.recommended else "train in full"
        keys.append(Line2D([], [], markersize=12, label=label, **_RING))
    return keys


def _label(figure: Figure, axes: Axes, chart: Chart, legible: Callable[[str], str]) -> None:
    figure.draw_without_rendering()  # The layout decides how much room there is.
    # The chart counts in a browser's pixels, 96 to the inch.
    zoom = 96 / figure.dpi
    for each in chart.labels(axes.bbox.width * zoom, axes.bbox.height * zoom, legible):
        side = "left" if each.runs_right else "right"
        axes.text(each.x, each.y, each.text, ha=side, va="center", size=8, color=_INK)


def _bars(axes: Axes, findings: Findings, legible: Callable[[str], str]) -> None:
    standings = findings.decision.standings
    stage = widest_stage(findings.rows)
    times = [latency(findings.rows[each.row], stage) for each in standings]
    colours, group_of = colour_groups(findings, standings)
    bars = axes.barh(
        range(len(standings)),
        [each.value for each in times],
        xerr=[
            [each.value - each.low for each in times],
            [each.high - each.value for each in times],
        ],
        error_kw={"ecolor": _INK, "linewidth": 1},
        color=[colours[group_of[each.row]] for each in standings],
        tick_label=[legible(each.name) for each in standings],
    )
    axes.bar_label(bars, [f"{each.value:.2f}" for each in times], padding=4)
    span = "engine latency" if stage == "engine" else "latency, image to boxes"
    axes.set(xlabel=f"Median {span} (ms)", ylim=(len(standings) - 0.4, -0.6))
    axes.margins(x=0.1)
    axes.grid(axis="x")
