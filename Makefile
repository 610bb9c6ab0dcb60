PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Python compiles only the modules that are used, which is quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile --editable
# A file's tests share compiled programs, so they stay in one process.
PYTEST := $(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: demo test test-wide test-gpu test-all lint docs benchmark calibration searches tails figures

demo: $(VENV)/has-package
	$(BIN)/jaxbandits demo

test: $(VENV)/has-dev
	$(PYTEST) -m 'not wide and not slow'

test-wide: $(VENV)/has-dev
	$(PYTEST) --dist=worksteal -m 'wide and not slow'

test-gpu: $(VENV)/has-dev
	TEST_COMPILER_ON=gpu $(PYTEST) --dist=worksteal -m 'not slow' tests/compiler tests/engine/backends/test_cuda.py

test-all: $(VENV)/has-dev
	$(PYTEST) --dist=worksteal

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-dev
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/has-benchmarks
	$(BIN)/python benchmarks/run.py

calibration: $(VENV)/has-package
	$(BIN)/python experiments/calibration.py
	$(BIN)/python experiments/intervals.py

searches: $(VENV)/has-package
	$(BIN)/python experiments/searches.py
	$(BIN)/python experiments/tuning.py

tails: $(VENV)/has-package
	$(BIN)/python experiments/tails.py

figures: $(VENV)/has-package
	$(BIN)/python experiments/build.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxbandits needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/has-dev $(VENV)/has-benchmarks: $(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@ $(VENV)/has-package
