# Each target does its own set-up. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Only the modules that are used get compiled, once: every trial's process imports thousands.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all test-slow lint

install: .venv/.installed

# Creating a venv again with another Python would leave it with parts of both.
.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	@set -e; mkdir -p runs; run=$$(mktemp -d runs/demo-XXXX); set -x; \
	$(BIN)/qatune fit demo --time 2m --out $$run; \
	$(BIN)/qatune table $$run; \
	$(BIN)/qatune predict $$run/best --question "Who designed the bridge?" \
	  --context "The mill is run by Nora Vik. The bridge was designed by Hal Tormar."

# Four test processes keep two cores busy, since the tests on Ray mostly wait. More threads would
# only get in the way.
WORKERS ?= 4
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
test test-all test-slow: export OMP_NUM_THREADS = 1
test test-all test-slow: export OPENBLAS_NUM_THREADS = 1

test: install
	$(PYTEST) -m "not slow"

# The oldest Ray that is supported, on which a test runs a search.
.venv/oldest-ray: install
	test -d $@ || $(BIN)/python -m pip install --quiet --no-compile --no-deps --target $@ 'ray==2.55.0'

test-all: install .venv/oldest-ray
	$(PYTEST) --durations 25

test-slow: install .venv/oldest-ray
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
