"""No command uses the network, and workers on this machine use only its loopback address."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

import edgedet
from tests import foreign
from tests.support import ROOT, TINY, TINY_FLAGS, everything_in, run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

SWITCHES = ("TELEMETRY", "USAGE_STATS", "NNCF", "PROXY", "OFFLINE")
COMMANDS = """
import shlex, sys
from edgedet.cli.app import app
for command in sys.argv[1:]:
    assert not app(shlex.split(command), standalone_mode=False), command
"""
ON_EACH_RANK = """
import json, os, sys
from contextlib import suppress
from unittest.mock import patch
from safetensors.torch import save_file
import edgedet
from edgedet.training import learner, snapshots

def spy(self, adopt=learner.Learner.adopt_average):
    weights = {name: each.contiguous() for name, each in self.detector.named_parameters()}
    save_file(weights, f"{os.environ['RANK']}.safetensors")
    adopt(self)

def stop(self, position, save=snapshots.Snapshots.save):
    save(self, position)
    if position.steps == 30:
        raise KeyboardInterrupt

learner.Learner.adopt_average = spy
snapshots.Snapshots.is_due = lambda self, seconds: True
options = json.loads(sys.argv[1])
try:
    edgedet.train(sys.argv[2], out="/", **options)
except edgedet.InputError as error:
    assert "is a folder" in str(error)
with patch.object(snapshots.Snapshots, "save", stop), suppress(KeyboardInterrupt):
    edgedet.train(sys.argv[2], **options)
result = edgedet.train(sys.argv[2], **options)
open(f"{os.environ['RANK']}.json", "w").write(result.model_dump_json())
"""
ON_RAY = """
import json, os, subprocess, sys
import ray, edgedet
from edgedet.study.cluster import connected

options = json.loads(sys.argv[1])
if len(sys.argv) > 3:
    edgedet.compare(sys.argv[2], ray=sys.argv[3], **options)
else:
    with connected("local"):
        address = ray.get_runtime_context().gcs_address
        subprocess.run([*sys.orig_argv, address], check=True)
"""


@pytest.fixture
def offline(tmp_path):
    """An environment in which nothing can reach out, with none of the caller's own opt-outs."""
    log, library = tmp_path / "attempts", tmp_path / "offline.so"
    log.touch()
    source = ROOT / "tests/offline.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f'-DOFFLINE_LOG="{log}"', source, "-o", library, "-ldl"],
        check=True,
    )
    kept = {
        name: value
        for name, value in os.environ.items()
        if name != "CI" and not any(word in name.upper() for word in SWITCHES)
    }
    return kept | {"LD_PRELOAD": str(library), "HOME": str(tmp_path)}


def attempts():
    return sorted(set(Path("attempts").read_text().splitlines()))


def test_the_watch_sees_and_stops_a_connection(offline):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; print(socket.socket().connect_ex({server.getsockname()}))"
        assert run_python(code, env=offline).stdout != "0\n"
    assert attempts() == ["connect 127.0.0.1"]


def test_no_command_opens_a_connection(offline, data):
    tiny = " ".join(TINY_FLAGS)
    foreign.yolox()
    Path("names.txt").write_text("\n".join(foreign.CLASSES))
    run_python(
        COMMANDS,
        "list",
        "doctor",
        f"data {data}",
        f"train {data} --steps 1 {tiny} --out a.safetensors",
        "export a.safetensors",
        "import model.onnx --family yolox --classes names.txt",
        f"build-engine a.onnx --precision int8 --max-drop 1 --data {data} --out engine",
        f"profile engine --data {data}",
        f"predict engine {data}/val/1.jpg",
        f"compare {data} --models a.onnx --runtimes onnxruntime --precisions fp32",
        "report profiles",
        env=offline,
    )
    assert attempts() == []


def test_two_processes_under_torchrun_learn_as_one_and_resume(offline, patches):
    options = TINY | {"size": 64, "anchor_scale": 5, "learning_rate": 5e-3, "steps": 120}
    Path("script.py").write_text(ON_EACH_RANK)
    run_python(
        "from torch.distributed.run import main; main()",
        *("--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"),
        *("script.py", json.dumps(options), patches),
        env=offline | {"OFFLINE_LOOPBACK": "1"},
    )
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert first == second and (first["processes"], first["resumed_at"]) == (2, 30)
    assert first["accuracy"]["map50"] > 0.6
    first, second = (load_file(f"{rank}.safetensors") for rank in range(2))
    assert all(first[name].equal(second[name]) for name in first)
    assert len(everything_in("checkpoints")) == 2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_ray_workers_train_what_one_process_does(offline, data):
    options = TINY | {
        "size": 64,
        "necks": "none,fpn",
        "steps": 3,
        "runtimes": "torch",
        "threads": 1,
    }
    env = offline | {"OFFLINE_LOOPBACK": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    run_python(ON_RAY, json.dumps(options | {"out": "spread"}), data, env=env)
    assert attempts() == []
    alone = edgedet.compare(data, **options)
    for path in alone.folder.glob("models/*.safetensors"):
        assert path.read_bytes() == Path("spread/models", path.name).read_bytes()
