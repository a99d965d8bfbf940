# Each target sets up what it needs in .venv, so only Python 3.11+ and make are required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: lab tour test test-all lint benchmark ops

# Jupyter refuses to start as root, which is the usual user in a container. PATH is for cells such as `!irnb opt`.
lab: $(VENV)/has-lab
	PATH="$(abspath $(BIN)):$$PATH" jupyter lab --allow-root notebooks/tour.ipynb

tour: $(VENV)/has-test
	$(BIN)/jupyter nbconvert --execute --to html --output-dir build notebooks/tour.ipynb

test: $(VENV)/has-test
	$(PYTEST) -m "not (browser or gguf or iree or shared or torch)"

# Chromium must be on PATH, and the sample programs in ../shared. Tests skip without them, unless PYTEST_FLAGS=--no-skips.
test-all: $(VENV)/has-test $(VENV)/has-lab $(VENV)/has-oracles
	$(PYTEST) $(PYTEST_FLAGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/has-oracles
	$(BIN)/python benchmarks/run.py

ops: $(VENV)/has-test
	$(BIN)/python docs/ops.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
