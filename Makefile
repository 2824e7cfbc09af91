PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmarks claims

demo: .venv/installed
	$(BIN)/driftopt minimize lennard-jones:26

test: lint
	$(BIN)/pytest --numprocesses auto

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyrefly check --python-interpreter-path $(BIN)/python
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/installed-docs
	$(BIN)/mkdocs build

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.simulate
	$(BIN)/python -m benchmarks.search

claims: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.claims

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.PRECIOUS: .venv/installed-%
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
