"""Everything that needs a GPU, in one offline run: `make gpu-check`.

    python -m benchmarks.gpu_check [--out FOLDER] [--minutes N]

Each step is a process of its own, so that the run outlives a crash or a hang. FOLDER gets
summary.md, and profiles.tar.gz with the profiles, their pages and each step's log.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from edgedet.catalog import NECKS
from edgedet.deploy.choose import takes_checkpoints
from edgedet.host import this_host
from edgedet.measure.record import Profile
from edgedet.reporting.conditions import conditions
from edgedet.reporting.table import tabulate

ROOT = Path(__file__).resolve().parents[1]
DATA = "shapes"
TRAINING = ["--no-pretrained", "--steps", "600", "--learning-rate", "0.005"]
MOST_FP16_CHANGE = 0.003
LEAST_INT8_SHARE = 0.98
MOST_AT_ONCE = 11
SECONDS_TO_FINISH = 15
VERDICTS = {True: "passed", False: "FAILED", None: "skipped"}


@dataclass
class Check:
    folder: Path
    deadline: float
    results: list[tuple[str, str, bool | None]] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    started: list[subprocess.Popen[bytes]] = field(default_factory=list)

    def record(self, check: str, measured: str, passed: bool | None) -> None:
        self.results.append((check, measured, passed))
        print(f"{VERDICTS[passed]:8}{check}: {measured}", flush=True)

    def run(self, step: str, *arguments: object, share: float = 1.0) -> str | None:
        """A module's output, or None if it crashed or overran its `share` of the time left."""
        seconds = share * (self.deadline - time.monotonic())
        if seconds <= 0:
            self.record(step, "no time was left; raise MINUTES", False)
            return None
        name = self.folder / "logs" / step.replace(" ", "-")
        output, log = name.with_suffix(".out"), name.with_suffix(".log")
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with output.open("w") as stdout, log.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, "-u", "-X", "faulthandler", "-m", *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | self.settings | {"PYTHONPATH": path},
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.started.append(process)
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            stop(process)
            self.record(step, f"stopped after {seconds:.0f} s; raise MINUTES", False)
            return None
        if status < 0 or (status and not output.read_text().strip()):
            last = log.read_text().strip().rpartition("\n")[-1]
            self.record(step, f"exit status {status}. {last[:300]}", False)
            return None
        return output.read_text()

    def json(self, step: str, *arguments: object, share: float = 1.0) -> Any:
        output = self.run(step, *arguments, share=share)
        return None if output is None else json.loads(output.splitlines()[-1])

    def edgedet(self, step: str, *arguments: object, share: float = 1.0) -> Any:
        return self.json(step, "edgedet", *arguments, "--json", share=share)


def stop(process: subprocess.Popen[bytes]) -> None:
    """With its loader's workers."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def find_runtimes(check: Check) -> list[str]:
    found = check.edgedet("doctor", "doctor")
    if found is None:
        return []
    gpu, training = found["nvidia"]["gpu"], found["training"]
    if gpu is None or training["device"] != "cuda":
        check.record("A GPU", found["nvidia"]["advice"] or training["advice"], False)
        return []
    versions = f"CUDA {found['nvidia']['cuda']}, torch {training['torch']}"
    check.record("A GPU", f"{gpu['name']}, {versions}, Python {found['host']['python']}", True)
    present = [name for name, each in found["runtimes"].items() if "fp16" in each["runs"]]
    for name in ("tensorrt", "tensorrt-rtx"):
        if name not in present:
            check.record(f"Everything on {name}", found["runtimes"][name]["advice"], None)
    return present


def run_tests(check: Check, file: Path) -> None:
    report = check.folder / "logs" / f"{file.stem}.xml"
    options = ["-p", "no:cacheprovider", f"--junitxml={report}", f"--basetemp={file.stem}"]
    if check.run(file.stem, "pytest", "-v", "--tb=short", file, *options, share=0.5) is None:
        return
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    skipped = [each.get("message") for case in cases for each in case.iter("skipped")]
    failed = [case for case in cases if case.findall("failure") or case.findall("error")]
    passed = len(cases) - len(skipped) - len(failed)
    check.record(file.stem, f"{passed} tests passed", passed > 0 and not failed)
    for case in failed:
        check.record(case.get("name"), case[0].get("message", "").partition("\n")[0], False)
    for reason in dict.fromkeys(skipped):
        check.record(f"{skipped.count(reason)} tests of {file.stem}", reason, None)


def prepare(check: Check, neck: str) -> float | None:
    """Train and export one neck. Returns its mAP in FP32 on the CPU."""
    model, engine = Path("models", neck), Path("reference", neck)
    steps = {
        "train": [DATA, "--neck", neck, *TRAINING, "--out", f"{model}.safetensors"],
        "export": [f"{model}.safetensors"],
        "build-engine": [f"{model}.onnx", "--runtime", "onnxruntime", "--out", engine],
        "profile": [engine, "--data", DATA, "--threads", 1, "--out", f"{engine}.json"],
    }
    for command, arguments in steps.items():
        if (done := check.edgedet(f"{command} {neck}", command, *arguments, share=0.5)) is None:
            return None
    return done["accuracy"]["map"]


def compare(check: Check, runtime: str, references: dict[str, float], share: float) -> None:
    suffix = "safetensors" if takes_checkpoints(runtime) else "onnx"
    models = ",".join(f"models/{neck}.{suffix}" for neck in references)
    options = ["--models", models, "--runtimes", runtime, "--out", runtime]
    study = check.edgedet(f"compare {runtime}", "compare", DATA, *options, share=share)
    if study is None:
        return
    for failure in study["failures"]:
        check.record(failure["row"], failure["reason"], False)
    rows = [Profile.model_validate(row) for row in study["rows"]]
    if changes := [
        (abs(row.accuracy.map - references[row.neck]), row.neck)
        for row in rows
        if row.precision == "fp16"
    ]:
        worst, neck = max(changes)
        target = f"{runtime} fp16 within {MOST_FP16_CHANGE} of FP32's mAP"
        check.record(target, f"{worst:.4f} at worst, on {neck}", worst <= MOST_FP16_CHANGE)
    if shares := [
        (row.accuracy.map / references[row.neck], row.neck)
        for row in rows
        if row.precision == "int8" and references[row.neck]
    ]:
        worst, neck = min(shares)
        target = f"{runtime} int8 keeps {LEAST_INT8_SHARE:.0%} of FP32's mAP"
        check.record(target, f"{worst:.1%} at worst, on {neck}", worst >= LEAST_INT8_SHARE)
    table = tabulate(rows)
    facts = "\n".join(f"- {name}: {text}" for name, text in conditions(rows).items())
    check.tables.append(f"## {runtime}\n\n{markdown(table.headings, table.rows)}\n\n{facts}\n")


def run_all(check: Check) -> None:
    runtimes = find_runtimes(check)
    if not runtimes:
        return
    # Nothing is timed yet, so these may share the GPU.
    check.settings = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    pool = ThreadPoolExecutor(min(MOST_AT_ONCE, this_host().cores))
    tests = [pool.submit(run_tests, check, each) for each in ROOT.glob("tests/gpu/test_*.py")]
    maps = {neck: pool.submit(prepare, check, neck) for neck in NECKS.parts}
    pool.shutdown()
    for each in tests:
        each.result()
    check.settings = {}
    references = {neck: each.result() for neck, each in maps.items() if each.result() is not None}
    if "fpn" in references:
        arguments = [DATA, "models/fpn.safetensors", "models/fpn.onnx", "speed"]
        for each in check.json("speed", "benchmarks.gpu_speed", *arguments, share=0.4) or ():
            check.record(**each)
    # The baseline is the quickest, so the others get what time it leaves.
    for left, runtime in zip(range(len(runtimes), 0, -1), reversed(runtimes), strict=True):
        if references:
            compare(check, runtime, references, share=1 / left)


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


def save(check: Check, out: Path, seconds: float) -> str:
    rows = [[name, measured, VERDICTS[passed]] for name, measured, passed in check.results]
    table = markdown(["Check", "Measured", "Result"], rows)
    summary = "\n".join([f"# GPU check\n\nIt took {seconds:.0f} s.\n\n{table}\n", *check.tables])
    out.mkdir(parents=True, exist_ok=True)
    (out / "summary.md").write_text(summary, encoding="utf-8")
    with tarfile.open(out / "profiles.tar.gz", "w:gz") as archive:
        for pattern in (
            "*/profiles/*.json",
            "*/report.html",
            "*/plot.png",
            "logs/*.log",
            "logs/test_*.out",
        ):
            for path in sorted(check.folder.glob(pattern)):
                archive.add(path, path.relative_to(check.folder))
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check"))
    parser.add_argument("--minutes", type=float, default=8)
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Path(folder), started + 60 * options.minutes - SECONDS_TO_FINISH)
        (check.folder / "logs").mkdir()
        try:
            run_all(check)
        finally:
            check.deadline = 0
            for process in check.started:
                stop(process)
            print(f"\n{save(check, options.out, time.monotonic() - started)}")
    sys.exit(any(passed is False for _, _, passed in check.results))


if __name__ == "__main__":
    main()
