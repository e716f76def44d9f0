"""`report`, whose view `compare` shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgedet.cli import options
from edgedet.cli.output import new_table, print_facts, print_notes, run
from edgedet.cli.terminal import plain_console

if TYPE_CHECKING:
    from edgedet.reporting.report import Report


def report(
    profiles: Annotated[list[Path], Argument(help="Profiles, or folders of them.")],
    out: Annotated[Path | None, Option(help="The .html file.", show_default="in reports/")] = None,
    plot: Annotated[Path | None, Option(help="Also save the plot: .png, .svg or .pdf.")] = None,
    json: options.Json = False,
) -> None:
    """Make the table, plot and page from saved profiles."""
    run("report", show_report, **locals())


def show_report(result: "Report") -> None:
    from edgedet.reporting.table import conditions, tabulate, verdict

    cells = tabulate(result.rows)
    console = plain_console()
    fitted = cells.within(console.width)
    table = new_table(fitted.headings, fitted.name_columns)
    for row, texts in zip(result.rows, fitted.marked_rows, strict=True):
        table.add_row(*texts, style="bold green" if row is result.recommendation else None)
    console.print("", table, "")
    console.print(verdict(cells, result.rows, result.recommendation), style="bold", end="\n\n")
    print_notes(result.notes)
    facts: dict[str, object] = {**conditions(result.rows), "Page": result.report}
    if result.plot:
        facts["Plot"] = result.plot
    if result.recommendation and result.recommendation.engine.is_dir():
        facts["Engine"] = result.recommendation.engine
    print_facts(facts)
