# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'

.PHONY: venv run test test-system lint speed gpu-check studies results pages docs

run: .venv/installed
	$(BIN)/seqbench run Mastery-Color-Small-v2 --agent sequential --out runs/first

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

# Needs an NVIDIA GPU.
gpu-check: .venv/installed-test
	$(BIN)/python -m benchmarks.gpu_check

# Makes the runs that benchmarks/records still lacks. The public sets must be in the cache.
studies: .venv/installed-test
	for study in benchmarks/studies/small/*.toml benchmarks/studies/paper/plasticity.toml \
		benchmarks/studies/paper/verified-*.toml; do \
		$(BIN)/seqbench study $$study --out benchmarks/records || exit; \
		$(BIN)/seqbench pack benchmarks/records --study $$study --remove || exit; \
	done

results: .venv/installed-test
	$(BIN)/python -m benchmarks.entries
	$(BIN)/seqbench leaderboard
	$(BIN)/python -m benchmarks.results
	$(BIN)/python -m docs.scripts.pages

# Rewrites docs/scenarios and docs/methods.
pages: .venv/installed-test
	$(BIN)/python -m docs.scripts.pages

# Builds the site in build/site. `.venv/bin/mkdocs serve` then shows it, with search.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

venv:
	@if [ -e $(BIN)/python ] || [ -L $(BIN)/python ]; then \
		$(BIN)/python $(IS_RECENT) && exit; \
		echo "The Python of .venv is older than 3.11, or is gone. Delete .venv, and run make again." >&2; \
	else \
		$(PYTHON) $(IS_RECENT) && exec $(PYTHON) -m venv .venv; \
		echo "seqbench needs Python 3.11 or later, and $(PYTHON) is older or is missing." \
			"Name another, as in: make PYTHON=python3.12" >&2; \
	fi; exit 1

.venv/installed: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-test: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@ .venv/installed

.venv/installed-docs: pyproject.toml | venv
	$(BIN)/python -m pip install -q -e ".[docs]"
	touch $@ .venv/installed
