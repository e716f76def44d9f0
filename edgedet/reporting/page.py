"""The report as one HTML file that works offline."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from edgedet.measure.record import Profile
from edgedet.reporting.plot import plot
from edgedet.reporting.table import conditions, tabulate, verdict

MARK = '<meta name="generator" content="edgedet">'
_TEMPLATES = Environment(loader=PackageLoader("edgedet.reporting", ""), autoescape=True)


def page(rows: Sequence[Profile], best: Profile | None, notes: Sequence[str]) -> bytes:
    table = tabulate(rows)
    html = _TEMPLATES.get_template("page.html.jinja").render(
        mark=MARK,
        table=table,
        best=best and rows.index(best),
        verdict=verdict(table, rows, best),
        plot=b64encode(plot(rows, table, best, "svg")).decode(),
        notes=notes,
        conditions=conditions(rows),
    )
    return html.encode()
