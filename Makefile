# The newest Python that ONNX Runtime and TensorRT have builds for, where it is installed.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin

.PHONY: demo test lint gpu-check clean

demo: .venv/demo.installed
	$(BIN)/edgedet compare shapes --necks none,fpn,panet,bifpn --size 192 --minutes 0.5

# Exporting uses one core, so two workers of one thread each beat one of two.
test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# With the interpreter that already has CUDA torch and edgedet's other dependencies.
gpu-check: PYTHON = python3
gpu-check:
	$(PYTHON) -c "import torch; print(torch.__version__, torch.cuda.get_device_name())"
	$(PYTHON) -m pytest -m gpu tests/test_gpu.py

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[train,openvino]'
	touch $@

.venv/dev.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[train,openvino,dev]'
	touch $@ .venv/demo.installed
