name: checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  entries:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt .
      - name: Validate every entry, and fail if the boards are stale
        run: seqbench leaderboard --check

  newest:
    # Without constraints.txt, so that a dependency's new release breaks this before a user's import.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: make test

  lowest:
    # Each dependency at the lowest version that pyproject.toml allows.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/lowest "$RUNNER_TEMP/lowest"
      - run: |
          "$RUNNER_TEMP/lowest/bin/pytest" -q -n 2

  platforms:
    if: github.event_name != 'pull_request'
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: macos-latest
          - os: windows-latest
            # These tests need fork, Unix's limits and signals, or a Unix shell.
            leave_out: >-
              --ignore tests/test_faults.py --ignore tests/data/test_cache.py
              -k "not (test_make_ or fork or killed)"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      PYTHONUTF8: "1" # the tests read the project's own files without naming an encoding
    steps:
      - name: Keep line ends, on which the digests of stored files depend
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt -e ".[test]"
      - run: python -m pytest -q -n 2 ${{ matrix.leave_out }}

  project:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
