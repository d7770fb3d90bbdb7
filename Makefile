PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint

demo: $(VENV)/.has-base
	$(BIN)/sbml-infer demo jakstat --out out/jakstat

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --dist worksteal

# The oldest releases that pyproject.toml allows. PYTHON must be 3.11, for which they all exist.
test-lowest: $(VENV)/.has-dev
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct --editable '.[test]'
	$(VENV)/lowest/bin/pytest -q -n auto

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	touch $@
