PYTHON ?= python3
BIN := .venv/bin
# Many tests start a process, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-extended lint floors

demo: .venv/installed
	$(BIN)/langmem-ext demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not extended"

# PostgreSQL's share of the tests, and the longer runs of the properties.
test-extended: .venv/installed-dev
	LANGMEM_EXT_THOROUGH=1 $(BIN)/pytest -n 2 --dist worksteal -m "extended or thorough"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The oldest versions that pyproject.toml allows, in an environment of their own.
floors: .venv/installed-dev
	$(BIN)/python -m tests.floors

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -e '.[dev]'
	touch $@
