"""`report`, whose view `compare` shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from typer import Argument, Option

from edgedet import defaults
from edgedet.cli import options
from edgedet.cli.output import new_table, print_facts, print_notes, run
from edgedet.cli.terminal import plain_console

if TYPE_CHECKING:
    from edgedet.reporting.decision import Decision, Standing
    from edgedet.reporting.report import Report

_WINNERS = ("recommended", "shortlisted", "fastest")
_MOST_LISTED = 5
_LOSERS = {
    "tie": "Ties",
    "less-accurate": "Lower mAP",
    "over-budget": "Over budget",
    "slower-than-float": "Slower than float",
    "ruled-out": "Ruled out",
    "unranked": "Not ranked",
}


def report(
    profiles: Annotated[list[Path], Argument(help="Profiles, or folders of them.")],
    budget_ms: options.BudgetMs = None,
    percentile: Annotated[
        float | None,
        Option(
            help="The percentile of frames that must fit the budget.",
            show_default=f"the study's, or {defaults.PERCENTILE:g}",
        ),
    ] = None,
    data: Annotated[
        str | None, Option(help="The dataset that was scored, to show detections on its pictures.")
    ] = None,
    out: Annotated[Path | None, Option(help="The .html file.", show_default="in reports/")] = None,
    plot: Annotated[Path | None, Option(help="Also save the plot: .png, .svg or .pdf.")] = None,
    csv: Annotated[Path | None, Option(help="Also save the rows as a .csv file.")] = None,
    markdown: Annotated[Path | None, Option(help="Also save the report as a .md file.")] = None,
    json: options.Json = False,
) -> None:
    """Decide which engine to ship from saved profiles, and make the page."""
    run("report", show_report, **locals())


def show_report(result: "Report") -> None:
    from edgedet.escaping import printable
    from edgedet.reporting.conditions import conditions
    from edgedet.reporting.table import tabulate

    console, decision = plain_console(), result.decision
    fitted = tabulate(result.rows, decision).within(console.width)
    table = new_table(fitted.headings, fitted.name_columns)
    for column in table.columns[fitted.name_columns :]:
        column.no_wrap = True
    for standing, texts in zip(decision.standings, fitted.marked_rows, strict=True):
        table.add_row(*texts, style="bold green" if standing.status in _WINNERS else None)
    console.print("", table, "")
    console.print(decision.verdict, style="bold")
    console.print(decision.explanation, end="\n\n")
    if (others := _others(decision)).row_count:
        console.print(others, "")
    print_notes([*decision.caveats, *result.notes])

    files = {"Page": result.report, "Plot": result.plot, "CSV": result.csv}
    files["Markdown"] = result.markdown
    if result.recommendation and result.recommendation.engine.is_dir():
        files["Engine"] = result.recommendation.engine
    paths = {name: printable(str(path)) for name, path in files.items() if path}
    print_facts({**conditions(result.rows), **paths})


def _others(decision: "Decision") -> Table:
    """Why the nearest of the rest lost. The page has them all."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    standings = [] if decision.differences else decision.by_merit
    for status, title in _LOSERS.items():
        lines = [_with_shortfall(each) for each in standings if each.status == status]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED - 1 :] = [f"and {len(lines) - _MOST_LISTED + 1} more"]
        if lines:
            grid.add_row(title, "\n".join(lines))
    if decision.budget.ms is None and len(front := [x for x in standings if x.on_front]) > 1:
        front.sort(key=lambda each: each.median_ms.value)
        grid.add_row("Pareto front", ", ".join(each.name for each in front))
    return grid


def _with_shortfall(standing: "Standing") -> str:
    from edgedet.reporting.text import milliseconds, with_margin

    if standing.status == "over-budget":
        return f"{standing.name}, by {milliseconds(standing.over_budget_ms)}"
    if standing.status in ("tie", "less-accurate") and standing.gap:
        return f"{standing.name}, {with_margin(standing.gap, standing.gap_margin)} under the best"
    if standing.status == "tie" and standing.gap == 0:
        return f"{standing.name}, with the best mAP"
    if standing.status in ("ruled-out", "unranked"):
        return f"{standing.name}: {standing.reason}"
    return standing.name
