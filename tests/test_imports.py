import ast
import json
import os

import pytest

from tests.support import ROOT, run_python

# Each may import only those before it.
LAYERS = """
    __version__ defaults escaping errors documents quiet processes progress records presets catalog
    storage host recipe designs manifest graph boxes images preprocess postprocess drawing runner
    predictor datasets accuracy runtimes deploy measure reporting models training importers study
    diagnosis cli __main__
""".split()  # noqa: SIM905
TELEMETRY = ["ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"]
TELEMETRY += ["RAY_USAGE_STATS_ENABLED"]
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
from edgedet.cli.app import main
main()
"""


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *below = f"{package}{alias.name}".split(".")
                if top == "edgedet" and below:
                    yield below[0]


def test_imports_point_one_way():
    for file in (ROOT / "edgedet").rglob("*.py"):
        layer = file.relative_to(ROOT / "edgedet").parts[0].removesuffix(".py")
        if layer != "__init__":
            allowed = LAYERS[: LAYERS.index(layer) + 1]
            assert set(imported_layers(file)) <= set(allowed), file


@pytest.mark.parametrize("arguments", [["--help"], ["compare", "--help"], ["list"]])
def test_help_needs_no_numerical_library(arguments):
    blocked = "numpy torch cv2 onnx onnxruntime openvino matplotlib hotcoco"
    assert "necks" in run_python(WITHOUT, blocked, *arguments).stdout.replace("neck:", "necks")


def test_deployment_needs_no_torch_and_prints_only_its_json(onnx_file, data):
    for command in (
        ["build-engine", onnx_file, "--precision", "int8", "--data", data, "--out", "engine"],
        ["profile", "engine", "--data", data],
        ["predict", "engine", data / "val"],
        ["report", "profiles"],
    ):
        done = run_python(WITHOUT, "torch timm onnxsim safetensors openvino", *command, "--json")
        assert json.loads(done.stdout)


@pytest.mark.parametrize("command", ["train", "export", "compare"])
def test_without_torch_the_extra_is_named(command):
    with pytest.raises(AssertionError, match=r"Error: Training.* needs .*\[train\]"):
        run_python(WITHOUT, "torch timm onnxsim safetensors", command, "shapes")


def test_telemetry_is_off_unless_the_user_chose():
    env = {name: value for name, value in os.environ.items() if name not in TELEMETRY}
    code = "import edgedet, os, sys; print(*map(os.environ.get, sys.argv[1:]))"
    assert run_python(code, *TELEMETRY, env=env).stdout == "1 1 1 0\n"
    assert run_python(code, *TELEMETRY, env=env | {TELEMETRY[0]: "0"}).stdout == "0 1 1 0\n"


def test_a_mirrors_endless_timeout_is_one_that_the_hubs_client_can_wait_for():
    code = """
import edgedet, selectors, socket
from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT
with selectors.DefaultSelector() as selector:
    pair = socket.socketpair()
    selector.register(pair[0], selectors.EVENT_WRITE)
    print(len(selector.select(HF_HUB_ETAG_TIMEOUT)), HF_HUB_ETAG_TIMEOUT > 86400)
"""
    env = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}
    assert run_python(code, env=env).stdout == "1 True\n"
