"""What goes to stdout: a command's record, for people or as JSON."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

import edgedet
from edgedet.cli.terminal import failures_explained, is_leader, plain_console, progress_display

if TYPE_CHECKING:
    from edgedet.accuracy import Accuracy


def run(
    function: str,
    show: Callable[[Any], None],
    document: Callable[[Any], Any] = lambda result: result,
    /,
    *,
    json: bool,
    training: dict[str, Any] | None = None,
    **arguments: Any,
) -> Any:
    with failures_explained(), progress_display() as progress:
        result = getattr(edgedet, function)(**arguments, **training or {}, progress=progress)
    if not is_leader():
        return result
    if json:
        print_json(document(result))
    else:
        show(result)
    return result


def print_json(result: object) -> None:
    from edgedet.records import to_json

    print(to_json(result))


def new_table(headings: list[str], name_columns: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(
            heading, justify="left" if index < name_columns else "right", overflow="fold"
        )
    return table


def print_facts(facts: Mapping[str, object]) -> None:
    console, width = plain_console(), max(map(len, facts)) + 2
    for name, value in facts.items():
        console.print(name.ljust(width), style="dim", end="")
        console.print(str(value), soft_wrap=True)


def print_notes(notes: list[str]) -> None:
    for note in notes:
        plain_console().print(note, style="yellow", soft_wrap=True)


def describe_scores(accuracy: "Accuracy") -> str:
    scores = {
        "mAP": accuracy.map,
        "AP50": accuracy.map50,
        "small": accuracy.small,
        "medium": accuracy.medium,
        "large": accuracy.large,
    }
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items() if value is not None)
