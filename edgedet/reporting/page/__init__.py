"""The report as one HTML file that works offline. It has no scripts."""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from edgedet.accuracy.assessment import MOST_EXAMPLE_BOXES
from edgedet.escaping import printable
from edgedet.reporting.chart import Chart
from edgedet.reporting.findings import Findings
from edgedet.reporting.page.accuracy import breakdown, overlays
from edgedet.reporting.page.time import distributions, stage_bars, stage_shares
from edgedet.reporting.pictures import Picture
from edgedet.reporting.table import STATUS_WORDS
from edgedet.reporting.text import MISSING, shortened

MARK = '<meta name="generator" content="edgedet">'
# Bright, to stand out on a photograph.
_BOX_COLOURS = ("#ffd60a", "#ff7ac6", "#5dfc9b", "#ff9548", "#62e0ff", "#c9a2ff", "#ff6b6b", "#eee")


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"share": "{:.2%}".format, "shortened": shortened}


def page(findings: Findings, pictures: Mapping[str, Picture]) -> bytes:
    first, layers = findings.decision.by_merit[0], overlays(findings, pictures)
    drawn = Counter(box.name for each in layers for boxes in each.boxes.values() for box in boxes)
    html = _TEMPLATES.get_template("page.html.jinja").render(
        **vars(findings),
        mark=MARK,
        missing=MISSING,
        status_words=STATUS_WORDS,
        by_merit=findings.decision.by_merit,
        chart=Chart.of(findings),
        bars=stage_bars(findings),
        shares=stage_shares(findings.rows[first.row]),
        spread=distributions(findings),
        breakdown=breakdown(findings),
        pictures=pictures,
        overlays=layers,
        most_boxes=MOST_EXAMPLE_BOXES,
        class_colours=dict(zip(dict(drawn.most_common()), cycle(_BOX_COLOURS), strict=False)),
    )
    return html.encode()
