"""`report`, and each form that it writes."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import warnings
from base64 import b64decode
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len
from typer.testing import CliRunner

import edgedet
from edgedet import InputError
from edgedet.accuracy import assess
from edgedet.cli.app import app
from edgedet.datasets import shapes
from edgedet.datasets.dataset import Dataset
from edgedet.manifest import StudyManifest
from edgedet.measure.noise import Interval
from edgedet.measure.record import Drift, Pacing, Percentiles, StageCost
from edgedet.postprocess import Detections
from edgedet.reporting.budget import Budget
from edgedet.reporting.chart import Chart
from edgedet.reporting.findings import Findings
from edgedet.reporting.fonts import fonts_for
from edgedet.reporting.report import save_study_report
from edgedet.reporting.table import tabulate
from tests.made_up import changed, row, saved
from tests.support import ROOT, cut_off

HOSTILE = [
    "<img src=x onerror=alert(1)></style></title><script>alert(1)</script>",
    '=HYPERLINK("x");-1 | [a](b) **c** `d` $\\x$ &amp; www.e.com " onmouseover="alert(1)',
    "1. 魚の群れ\x1b[2J\n\u202e" + "long" * 20,
]
FIELD = [row("none", 0.2, 2), row("fpn", 0.3, 4), row("panet", 0.4, 8)]
COMMAND = "edgedet compare shapes --budget-ms 5"


def invoke(*arguments):
    result = CliRunner().invoke(app, ["report", *map(str, arguments)], env={"COLUMNS": "80"})
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def split():
    plain = shapes.generate("val", 4)
    classes = [HOSTILE[at % 3] + "!" * (at // 3) for at in range(len(plain.classes))]
    return replace(plain, classes=classes)


@pytest.fixture(scope="module")
def study(split, tmp_path_factory):
    """With hostile text wherever a user's text goes."""
    folder = tmp_path_factory.mktemp("reported") / "study"
    found = [
        Detections(each.training_targets()[0], np.full(len(each.labels), 0.9), each.labels)
        for each in split.samples
    ]
    scored = assess(split, found)
    stages = {x: StageCost(ms=1, parameters=2, multiply_adds=3) for x in ("backbone", "neck")}
    rows = [
        changed(
            each,
            label=name,
            engine=Path("-a b$(c)"),
            notes=[name],
            stages=stages,
            accuracy_detail=scored.detail,
            best_f1=scored.best_f1,
            protocol__images__dataset=HOSTILE[2],
        )
        for each, name in zip(FIELD, HOSTILE, strict=True)
    ]
    saved(rows, folder / "profiles")
    StudyManifest(files=[], notes=[], budget_ms=5, command=COMMAND).write(folder / "study.json")
    save_study_report(folder, rows, [], Budget.of(5, 99), split)
    return folder


def test_screening_is_never_plotted_beside_full_training():
    screened = [changed(each, screening=True) for each in FIELD]
    alone, mixed = (
        Chart.of(Findings.of(rows, Budget.of(None, 99), [], []))
        for rows in (screened, [FIELD[0], *screened])
    )
    assert (alone.y_title, len(alone.points)) == ("Screening mAP", len(FIELD))
    assert (mixed.y_title, [each.standing.row for each in mixed.points]) == ("mAP", [0])


def test_a_study_brings_its_budget_command_and_pictures(study):
    result = edgedet.report(shutil.copytree(study, "moved"))
    page = result.report.read_text("utf-8")
    assert (result.decision.budget.ms, result.recommendation.neck) == (5, "fpn")
    assert COMMAND in page and page.count("data:image/jpeg") == 4
    assert str(study.parent) not in page and "http:" not in page and "https:" not in page
    assert edgedet.report(study, budget_ms=50).recommendation.neck == "panet"
    assert edgedet.report(study, budget_ms=4.1, percentile=50).recommendation.neck == "fpn"
    assert cv2.imread(str(study / "plot.png")).std() > 10


def test_profiles_hold_no_pictures_so_the_dataset_brings_them(study, split):
    assert "image/jpeg" not in edgedet.report(study / "profiles").report.read_text("utf-8")
    result = edgedet.report(study / "profiles", data=Dataset("ours", split.classes, {"val": split}))
    assert result.report.read_text("utf-8").count("data:image/jpeg") == 4
    other = Dataset("theirs", split.classes, {"val": shapes.generate("train", 2)})
    with pytest.raises(InputError, match="not scored on theirs"):
        edgedet.report(study / "profiles", data=other)


def test_loose_profiles_give_commands_that_a_shell_reads_back(study):
    edgedet.report(study / "profiles", budget_ms=7.5, markdown="a.md")
    first, last = map(shlex.split, Path("a.md").read_text("utf-8").splitlines()[-2:])
    assert first[:4] == ["edgedet", "profile", "./-a b$(c)", "--data"]
    assert last == ["edgedet", "report", "profiles", "--budget-ms", "7.5"]


def test_two_studies_need_one_budget(study):
    other = shutil.copytree(study, Path("other"))
    StudyManifest(files=[], notes=[], budget_ms=9, command=None).write(other / "study.json")
    with pytest.raises(InputError, match="different budgets"):
        edgedet.report([study, other])
    assert len(edgedet.report([study, other, other], budget_ms=9).rows) == 6


def test_no_csv_cell_is_a_formula(study):
    with (study / "report.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [(each["status"], each["map"], each["total_p50_ms"]) for each in lines] == [
        ("less-accurate", "0.2", "2.0"),
        ("recommended", "0.3", "4.0"),
        ("over-budget", "0.4", "8.0"),
    ]
    assert lines[1]["name"] == f"'{HOSTILE[1]} fp32"
    risky = [cell for each in lines for cell in each.values() if cell.startswith(tuple("=+-@"))]
    assert risky == ["-0.1"]  # a gap, which is a number


def test_no_name_becomes_markdown(study):
    tokens = MarkdownIt().enable("table").parse((study / "report.md").read_text("utf-8"))
    inline = [child for each in tokens for child in each.children or ()]
    assert {each.type for each in inline} == {"text"}
    assert [each.type for each in tokens].count("html_block") == 1  # our mark
    assert not any(each.type == "ordered_list_open" for each in tokens)
    assert {f"{HOSTILE[0]}*", f"{HOSTILE[1]}*"} <= {each.content for each in inline}


def test_the_terminal_gets_no_escapes_and_a_table_within_80_columns(study):
    text = invoke(study)
    table = text.split("\n\n")[0].splitlines()
    assert "\x1b" not in text and "\u202e" not in text and "\\x1b[2J" in text
    assert max(map(cell_len, table)) <= 80 and re.search(r" 0\.300 +4\.00 +4\.80", text)


def test_a_narrow_terminal_loses_figures_before_it_breaks_names():
    rows = [changed(x, label="a-rather-long-name", runtime=x.neck * 2) for x in FIELD[1:]]
    heading, _, first = invoke(saved(rows)).splitlines()[1:4]
    assert first.split()[:3] == ["a-rather-long-name", "fpnfpn", "fp32"]
    assert "p99 ms" in heading and "Params M" not in heading
    assert "Params M" in Path("reports/report.html").read_text("utf-8")


def test_nothing_fitting_and_nothing_comparable_are_results():
    document = json.loads(invoke(saved(FIELD), "--budget-ms", 1, "--json"))
    assert (document["recommendation"], document["decision"]["outcome"]) == (None, "nothing-fits")
    saved([changed(FIELD[0], host__cpu="M9")], "others")
    document = json.loads(invoke("profiles", "others", "--json"))
    assert (len(document["rows"]), document["recommendation"]) == (4, None)
    page = Path(document["report"]).read_text("utf-8")
    assert "different machines" in page and "Pareto front" not in page


ONE_MS = Percentiles(p50=1, p90=1, p99=1)
PACED = Pacing(fps=30, frames=90, missed=7, dropped=2, latency_ms=ONE_MS)
DRIFTED = Drift(seconds=60, windows=[], change=Interval(1.2, 1.1, 1.3))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([row("dla", None, 30, ruled_out="Too slow.")], "Nothing fits 10 ms"),
        ([FIELD[0], row("dla", None, 30, ruled_out="Too slow.")], "30.00 ms, engine alone"),
        ([changed(FIELD[0], accuracy=None), row("dla", None, 1)], "The fastest is dla"),
        ([changed(each, screening=True) for each in FIELD], "Screening AP by"),
        ([changed(FIELD[0], latency_ms__compute=ONE_MS)], "copies: 0.40 ms"),
        ([changed(FIELD[0], pacing=PACED)], "7 of 90 missed"),
        ([changed(FIELD[0], drift=DRIFTED)], "1.20× (1.10–1.30)"),
    ],
)
def test_each_kind_of_row_reaches_the_page(rows, said):
    result = edgedet.report(saved(rows), budget_ms=10, plot="a.svg", csv="a.csv", markdown="a.md")
    assert said in result.report.read_text("utf-8")


def test_only_earlier_results_are_replaced():
    folder, files = saved(FIELD), {"csv": "a.csv", "markdown": "a.md", "out": "a.html"}
    for _ in range(2):
        edgedet.report(folder, **files)
    for option, name in files.items():
        Path(name).write_text("name,status\n")
        with pytest.raises(InputError, match="will not be replaced"):
            edgedet.report(folder, **{option: name})
        with pytest.raises(InputError, match="should end in"):
            edgedet.report(folder, **{option: "a.txt"})
    assert not Path("reports").exists()

    cut_off(folder / "1.json")
    with pytest.raises(InputError, match=r"1\.json is cut off"):
        edgedet.report(folder)


def test_the_plot_draws_no_empty_boxes():
    rows = [row("fpn", None, 2, label="魚\U0010fffd"), row("dla", None, 3, label="$\\x$")]
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # which is how matplotlib reports a missing glyph
        edgedet.report(saved(rows), plot="plot.svg")
    assert "Median engine latency" in Path("plot.svg").read_text("utf-8")
    assert fonts_for("a\U0010fffd")[1] == {0x10FFFD: "\\U0010fffd"}


def test_the_published_profiles_still_open():
    result = edgedet.report(ROOT / "profiles/aquarium")
    assert result.recommendation and tabulate(result.rows).headings[:2] == ["Neck", "Precision"]


PROBE = """<iframe src="report.html" width="360" height="600"></iframe><script>
onload = () => {
  const page = frames[0].document, root = page.documentElement;
  const shown = () => [...page.querySelectorAll(".picture .layer")].map(e => e.checkVisibility());
  const before = shown();
  page.querySelector(".choices label:last-child").click();
  console.log(btoa(encodeURIComponent(JSON.stringify({
    classes: [...page.querySelectorAll(".heat th[scope=row]")].map(each => each.textContent),
    scripts: page.querySelectorAll("script, [onerror], [onmouseover]").length,
    pictures: [...page.images].map(each => each.naturalWidth > 0),
    overflow: root.scrollWidth - root.clientWidth,
    layers: [before.slice(0, 4), shown().slice(0, 4)],
  }))));
};</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_the_page_in_a_browser_at_phone_width(study, tmp_path):
    shutil.copy(study / "report.html", tmp_path)
    Path("probe.html").write_text(PROBE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update --enable-logging=stderr
        --allow-file-access-from-files""".split()  # noqa: SIM905
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/user", tmp_path / "probe.html"]
    log = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stderr

    # Any error, or any request that the page's policy stopped, would be a second message.
    (message,) = re.findall(r':CONSOLE.*?\] "(.*)', log)
    seen = json.loads(unquote(b64decode(message.partition('"')[0])))
    assert set(HOSTILE[:2]) <= set(seen["classes"])
    assert (seen["scripts"], seen["overflow"], seen["pictures"]) == (0, 0, [True] * 4)
    assert seen["layers"] == [[True, False, False, False], [False, False, False, True]]
