name: checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  entries:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Only maintainers note reruns
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        run: git diff --exit-code --stat HEAD^ HEAD -- leaderboards/reruns.json
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt .
      - name: Validate every entry, and fail if the boards are stale
        run: seqbench leaderboard --check

  newest:
    # Without constraints.txt, so that a dependency's new release breaks this before a user's import.
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make test

  project:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
