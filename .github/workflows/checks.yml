name: checks

on:
  push:
    branches: [main]
  pull_request:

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
