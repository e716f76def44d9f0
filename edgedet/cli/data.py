"""`data`."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgedet.cli import options
from edgedet.cli.output import new_table, print_facts, print_notes, run
from edgedet.cli.terminal import plain_console
from edgedet.escaping import printable

if TYPE_CHECKING:
    from edgedet.datasets.survey import SplitSurvey, Survey

MOST_SHOWN = 25  # problems of one kind


def data(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    sheet: Annotated[
        Path | None, Option(help="Also draw some images with their boxes, in this .png file.")
    ] = None,
    decode_all: Annotated[
        bool, Option("--decode-all", help="Decode every image, even in a large dataset.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show what a dataset holds and what is wrong with it."""
    run("data", _show_survey, **locals())


def _show_survey(survey: "Survey") -> None:
    splits = survey.splits.values()
    table = new_table(["", *survey.splits], name_columns=1)
    columns = [_figures(each) for each in splits]
    for name in columns[0]:
        table.add_row(name, *(each[name] for each in columns))
    table.add_section()
    counts = {name: [each.per_class[name] for each in splits] for name in survey.classes}
    for name, each in counts.items():
        if any(each):
            table.add_row(printable(name), *(f"{count:,}" for count in each))
    plain_console().print("", table, "")

    _show_problems(survey)
    print_notes([printable(each) for each in survey.notes])
    unused = [name for name, each in counts.items() if not any(each)]
    facts = {
        "Dataset": survey.folder or survey.name,
        "Format": survey.format,
        "Classes": f"{len(counts)}" + (f"; with no boxes: {', '.join(unused)}" if unused else ""),
        "Problems": _verdict(survey),
        **({"Sheet": survey.sheet} if survey.sheet else {}),
    }
    print_facts({name: printable(str(value)) for name, value in facts.items()})


def _figures(split: "SplitSurvey") -> dict[str, str]:
    sized, sides = max(sum(split.sizes.values()), 1), split.side_px
    return {
        "Images": f"{split.images:,}",
        "  with no objects": f"{split.empty_images:,}",
        "Boxes": f"{split.boxes:,}",
        "  crowd or difficult": f"{split.ignored_boxes:,}",
        "  small, under 32² px": f"{split.sizes['small'] / sized:.0%}",
        "  medium": f"{split.sizes['medium'] / sized:.0%}",
        "  large, from 96² px": f"{split.sizes['large'] / sized:.0%}",
        "  median side, px": f"{sides['p50']:.0f}" if sides else "",
        "  5th to 95th percentile": f"{sides['p5']:.0f}–{sides['p95']:.0f}" if sides else "",
    }


def _show_problems(survey: "Survey") -> None:
    from edgedet.datasets.problems import HARMLESS

    console, root = plain_console(), printable(f"{(survey.folder or Path()).as_posix()}/")
    for kind, group in groupby(survey.problems, key=lambda each: each.kind):
        problems = list(group)
        heading = HARMLESS.get(kind, f"To correct before use: {kind}")
        style = "bold red" if problems[0].blocks else "bold yellow"
        console.print(f"{heading} ({len(problems):,})", style=style, soft_wrap=True)
        for each in problems[:MOST_SHOWN]:
            console.print(f"  {str(each).replace(root, '')}", soft_wrap=True)
        if len(problems) > MOST_SHOWN:
            console.print(f"  and {len(problems) - MOST_SHOWN:,} more, which --json lists")
        console.print()


def _verdict(survey: "Survey") -> str:
    if not survey.problems:
        return "none"
    blocking = sum(each.blocks for each in survey.problems)
    return f"{len(survey.problems):,}; {blocking or 'none'} must be corrected before use"
