# uv installs into .venv, with the Python of .python-version, which it downloads if the machine lacks it.
# Without uv on the PATH, any Python 3 installs it into .uv; choose one with `make PYTHON=...`.
PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.15 python,$(shell command -v $(name))))
UV := $(or $(shell command -v uv),.uv/bin/uv)
SYNC := $(UV) sync --quiet --inexact
BIN := .venv/bin

.PHONY: install run test lint benchmark

install: | $(UV)
	$(SYNC)

run: install
	$(BIN)/python scripts/launch.py +exp=mcts_connect4

test: | $(UV)
	$(SYNC) --extra test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: | $(UV)
	$(SYNC) --extra lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: | $(UV)
	$(SYNC) --extra benchmark
	$(BIN)/python scripts/benchmark.py

.uv/bin/uv:
	@test -n "$(PYTHON)" || { echo "Install uv or Python 3 first." >&2; exit 1; }
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv
