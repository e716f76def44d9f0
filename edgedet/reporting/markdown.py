"""The report as Markdown, for a pull request or a wiki."""

import re
from collections.abc import Iterable

from edgedet.reporting.findings import Findings
from edgedet.reporting.table import NOTED

MARK = "<!-- edgedet report -->"
# What is markup anywhere, what would start a list, and what GitHub would make a link of.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|^[-+]|:(?=\S)|(?<=www)\.", re.I)
_NUMBERING = re.compile(r"^(\d+)([.)] )")


def markdown(findings: Findings) -> bytes:
    decision, table = findings.decision, findings.table
    figures = len(table.headings) - table.name_columns - 1
    rule = "|" + " --- |" * table.name_columns + " ---: |" * figures + " --- |"
    blocks = [
        MARK,
        f"# {_text(decision.verdict)}",
        _text(decision.explanation),
        "\n".join([_line(table.headings), rule, *map(_line, table.marked_rows)]),
        _text(f"± is half of a 95% interval.{f' {NOTED} has a note.' * any(table.noted)}"),
        *_section("Why", (f"{each.name}: {each.reason}" for each in findings.decision.by_merit)),
        *_section("Notes", [*decision.caveats, *findings.notes]),
        *_section("Conditions", map(": ".join, findings.conditions.items())),
        "## To repeat it",
        "\n".join(f"    {command}" for command in findings.commands),
    ]
    return ("\n\n".join(blocks) + "\n").encode()


def _section(title: str, items: Iterable[str]) -> list[str]:
    lines = "\n".join(f"- {_text(item)}" for item in items)
    return [f"## {title}", lines] if lines else []


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    return _NUMBERING.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text.strip()))
