# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint speed

run: .venv/installed
	$(BIN)/seqbench run Mastery-Color-Small-v0 --agent sequential --out runs/first

test: .venv/installed-test
	$(BIN)/pytest -q -n 2

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

speed: .venv/installed-test
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@ .venv/installed
