"""Kill `train` and `compare` at random moments, and check that they go on to the same result.

    python -m benchmarks.kills [--kills 20]

Each try is killed at a random time after its imports, by SIGKILL or, one time in four, Ctrl-C.
After each kill, every checkpoint, ONNX file, engine and profile on the disk must open.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from edgedet import graph
from edgedet.deploy.engine import Engine
from edgedet.measure.record import Profile
from edgedet.models.checkpoint import read_manifest, read_record
from edgedet.training.snapshots import Position

DESIGN = "shapes --backbone test_resnet --no-pretrained --size 96 --width 16"
COMMANDS = {
    "train": f"train {DESIGN} --steps 400 --out result.safetensors",
    "compare": f"compare {DESIGN} --necks none,fpn --steps 150 --max-drop 1 --out result",
}
START = (
    "import edgedet.study.making, edgedet.study.compare, edgedet.cli.app as app;"
    "print(flush=True); app.main()"
)


def start(command: str, folder: Path) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-c", START, *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
    )
    process.stdout.readline()
    return process


def finish(command: str, folder: Path) -> float:
    process = start(command, folder)
    began = time.monotonic()
    _, errors = process.communicate()
    assert process.returncode == 0, errors.decode()
    return time.monotonic() - began


def open_everything(folder: Path) -> int:
    """Not the file that was being written, which has no name yet but its scratch folder's."""
    opened = 0
    for path in folder.rglob("*"):
        if path.parent.name == "work" and path.stem == "result":
            continue
        is_building = (
            "engines" in path.parts and "work" in path.parts[path.parts.index("engines") :]
        )
        if is_building or path.name.startswith("."):
            continue
        if path.suffix == ".safetensors":
            read_record(path, Position) if "snapshot" in str(path) else read_manifest(path)
        elif path.suffix == ".onnx":
            graph.read_model(path)
        elif path.name == "manifest.json":
            Engine.read(path.parent)
        elif path.parent.name == "profiles" and "work" not in path.parts:
            Profile.read(path)
        else:
            continue
        opened += 1
    return opened


def checkpoints(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}


def trial(command: str, kills: int, rng: random.Random) -> str:
    with TemporaryDirectory() as unbroken, TemporaryDirectory() as home:
        seconds = finish(command, Path(unbroken))
        expected, killed, opened, runs = checkpoints(Path(unbroken)), 0, 0, 0
        while killed < kills:
            folder = Path(home, str(runs := runs + 1))
            folder.mkdir()
            while killed < kills:
                process = start(command, folder)
                try:
                    process.communicate(timeout=rng.uniform(0, seconds / 3))
                    assert process.returncode == 0
                    break
                except subprocess.TimeoutExpired:
                    process.send_signal(signal.SIGINT if killed % 4 == 3 else signal.SIGKILL)
                    assert b"Traceback" not in process.communicate()[1]
                    killed, opened = killed + 1, opened + open_everything(folder)
            else:
                finish(command, folder)
            assert checkpoints(folder) == expected, "The result differs from an unbroken run's."
            assert not list(folder.rglob("*.unfinished"))
    return f"{killed} kills in {runs} runs, each equal to an unbroken one; {opened} files opened"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name, command in COMMANDS.items():
        print(name, trial(command, arguments.kills, random.Random(arguments.seed)), flush=True)


if __name__ == "__main__":
    main()
