# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-system lint speed studies results

run: .venv/installed
	$(BIN)/seqbench run Mastery-Color-Small-v0 --agent sequential --out runs/first

test: .venv/installed-test
	$(BIN)/pytest -q -n 2

# Needs root, Chromium with its driver, and the Slurm packages that .ci/slurm names.
test-system: .venv/installed-test
	.ci/slurm $(BIN)/pytest -q -n 2 --dist loadfile -m system

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

speed: .venv/installed-test
	$(BIN)/python -m benchmarks.speed

# Makes the runs that benchmarks/records still lacks.
studies: .venv/installed-test
	for study in benchmarks/studies/small/*.toml; do \
		$(BIN)/seqbench study $$study --out benchmarks/records || exit; \
	done

results: .venv/installed
	$(BIN)/python -m benchmarks.results
	$(BIN)/python -m benchmarks.entries
	$(BIN)/seqbench leaderboard

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@ .venv/installed
