"""`list` and `doctor`: what is on offer, and what this machine can run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.table import Table

from edgedet import catalog
from edgedet.catalog import Parts
from edgedet.cli import options
from edgedet.cli.output import new_table, print_facts, print_json, print_notes, run
from edgedet.cli.terminal import plain_console

if TYPE_CHECKING:
    from edgedet.diagnosis import Diagnosis


def list_parts(json: options.Json = False) -> None:
    """Show the necks, heads, poolers, assigners, losses, presets, runtimes and import families."""
    (print_json if json else _show_parts)(catalog.list_parts())


def doctor(json: options.Json = False) -> None:
    """Show what this machine can run, and how to get the rest."""
    run("doctor", _show_diagnosis, **locals())


def _show_parts(result: "Parts") -> None:
    groups = dict(result.summaries)
    # Their long names would make every other summary wrap.
    families = {"families": groups.pop("families")}
    plain_console().print(_summaries(groups), "", _summaries(families))


def _summaries(groups: Mapping[str, Mapping[str, str]]) -> Table:
    grid = Table.grid("", "", "", padding=(0, 2))
    grid.columns[0].style, grid.columns[1].style = "dim", "bold"
    for group, summaries in groups.items():
        for index, (name, summary) in enumerate(summaries.items()):
            grid.add_row("" if index else group.replace("_", " "), name, summary)
    return grid


def _show_diagnosis(result: "Diagnosis") -> None:
    from edgedet.host import describe_states

    host, nvidia, training = result.host, result.nvidia, result.training
    facts: dict[str, object] = {
        "edgedet": f"{result.edgedet}, Python {host.python}, {host.system} {host.architecture}",
        "CPU": f"{host.cpu}, {host.cores} cores",
        "GPU": f"{nvidia.gpu}, {nvidia.gpu.memory_mib} MiB, CUDA {nvidia.cuda}"
        if nvidia.gpu
        else "none",
    }
    if state := nvidia.state and describe_states([nvidia.state]):
        facts["GPU state"] = state
    facts["Training"] = f"torch {training.torch}, on {training.device}" if training.torch else "no"
    print_facts(facts | {"Default": result.default_runtime})

    table = new_table(["Runtime", "Version", "Builds", "Runs", "On"], name_columns=5)
    for name, found in result.runtimes.items():
        cells = (found.version, " ".join(found.builds), " ".join(found.runs), found.device)
        table.add_row(name, *(cell or "–" for cell in cells), style=None if found.runs else "dim")
    plain_console().print("", table, "")
    advice = [nvidia.advice, training.advice, *(each.advice for each in result.runtimes.values())]
    print_notes([each for each in dict.fromkeys(advice) if each])
