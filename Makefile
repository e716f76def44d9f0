GIVEN_PYTHON := $(PYTHON)
# The newest Python that ONNX Runtime and TensorRT have builds for, where it is installed.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
# A Jetson's Python. The variable picks it under pyenv, and does nothing elsewhere.
OLD_PYTHON ?= PYENV_VERSION=3.10 python3.10
HAS_OLD_PYTHON = $(shell $(OLD_PYTHON) --version 2>/dev/null)
HAS_DRIVER = $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo yes)

.PHONY: demo test lint bench gpu-check clean

demo: .venv/demo.installed
	$(if $(HAS_DRIVER),$(MAKE) .venv/tensorrt.installed || echo "Going on without TensorRT.")
	$(BIN)/edgedet compare shapes --necks none,fpn,panet,bifpn --size 192 --minutes 0.5

# Exporting uses one core, so two workers of one thread each beat one of two.
# The GPU is hidden, since `gpu-check` is its test.
test: .venv/dev.installed
	$(if $(HAS_OLD_PYTHON),$(MAKE) .venv/bare.installed)
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# OPTIONS are those of `python -m benchmarks.peers --help`.
DATA ?= shapes
bench: .venv/dev.installed .venv/peer.installed
	$(BIN)/python -m benchmarks.peers "$(DATA)" --peer-python .venv/peer/bin/python $(OPTIONS)

# It installs nothing: it uses .venv if there is one, or else the path's Python.
RESULTS ?= gpu-check
MINUTES ?= 8
GPU_PYTHON = $(or $(GIVEN_PYTHON),$(wildcard $(BIN)/python),python3)
gpu-check:
	@$(GPU_PYTHON) -c "import pytest, hypothesis, edgedet.study.compare" || \
		{ echo "Install these first: $(GPU_PYTHON) -m pip install '.[train]' pytest hypothesis"; exit 1; }
	$(GPU_PYTHON) -m benchmarks.gpu_check --out "$(RESULTS)" --minutes $(MINUTES)

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[train,openvino]'
	touch $@

.venv/tensorrt.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[train,tensorrt]'
	touch $@

.venv/dev.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[train,openvino,dev]'
	touch $@ .venv/demo.installed

# Ultralytics is AGPL, so it is only ever run, and from an environment of its own.
.venv/peer.installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/python -m pip install ultralytics openvino nncf onnx onnxslim onnxruntime
	touch $@

# What a Jetson on JetPack 6 has: Python 3.10, bindings for CUDA 12 and TensorRT 10.3, and no torch.
.venv/bare.installed: pyproject.toml | $(BIN)/python
	$(OLD_PYTHON) -m venv .venv/bare
	.venv/bare/bin/python -m pip install --editable '.[cuda]' 'cuda-bindings<13' \
		tensorrt-cu12-bindings==10.3.0
	touch $@
