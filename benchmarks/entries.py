"""Enter the tuned baselines on every board for which benchmarks/records has all their runs.

An existing entry is left as it is, so that it keeps its digest.

python -m benchmarks.entries
"""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.results import RECORDS, ROOT
from seqbench.leaderboard.entry import SEEDS
from seqbench.leaderboard.gains import AFRESH, AFRESH_THRICE
from seqbench.leaderboard.submitting import submit
from seqbench.records.groups import stored_runs
from seqbench.studies.tried import Tried, read_tuning

TUNINGS = ROOT / "benchmarks/tuning"
_REFERENCE_OPTIONS: dict[str, dict[str, Any]] = {
    AFRESH: {"control": "scratch"},
    "known boundaries": {"control": "announced"},
    "joint training": {"tasks": 1},
}
_PASSES = {"replay": 2, "ewc": 1.1, "lwf": 2, "repeat": 3}


def _about(chosen: Tried, tried: list[Tried]) -> dict[str, Any]:
    lines = (name for name, options in _REFERENCE_OPTIONS.items() if options == chosen.options)
    parts = chosen.agent.split("+")
    # In mastery the old tasks must stay mastered, so training from scratch needs a network for
    # each.
    line = AFRESH if "per-task" in parts else next(lines, None)
    if line == AFRESH and "repeat" in parts:
        line = AFRESH_THRICE
    passes = max(_PASSES.get(part, 1) for part in parts)
    standard = {"name": "standard", "keeps_rules": True, "passes_per_trial": passes}
    return {
        "name": line or chosen.agent,
        "authors": ["The seqbench developers"],
        "code": "baselines",
        "code_version": version("seqbench"),
        "track": {"name": "open", "uses": "It is a reference line."} if line else standard,
        "tuning": [t for t in tried if (t.agent, t.options) == (chosen.agent, chosen.options)],
        "reference": line,
    }


def _boards(tuning: str, scenario: str) -> dict[str, str]:
    """Return the scenario ids that use a tuning, by the prefix of their entries' file names."""
    if tuning != "mastery":
        return {tuning: scenario}
    dimensions = ("Color", "Shape", "Texture")
    return {f"mastery-{each.lower()}": scenario.replace("Color", each) for each in dimensions}


def planned(folder: Path = TUNINGS) -> Iterator[tuple[str, Tried, dict[str, Any]]]:
    """Yield each entry's file name, its chosen setting, and the fields that describe it."""
    for file in sorted(folder.glob("*.json")):
        tried = read_tuning(file)
        for chosen in (each for each in tried if each.chosen):
            about = _about(chosen, tried)
            for board, scenario in _boards(file.stem, chosen.scenario).items():
                name = f"{board}-{about['name'].replace(',', '').replace(' ', '-')}.json"
                yield name, chosen.model_copy(update={"scenario": scenario}), about


def main() -> None:
    runs = [*stored_runs(RECORDS)]
    for name, chosen, about in planned():
        folders = {
            run.record.seed: run.folder
            for run in runs
            if run.folder.parts[-3].startswith(chosen.scenario)
            and (run.record.options, run.record.agent.name, run.record.agent.options)
            == (chosen.options, chosen.agent, chosen.agent_options)
        }
        if lacking := len(set(SEEDS) - folders.keys()):
            print(f"No entry {name}: it lacks {lacking} runs with {chosen.agent_options}.")
        elif not (out := ROOT / "leaderboards" / name).exists():
            submit([folders[seed] for seed in SEEDS], about, out, link=True, data_dir=None)


if __name__ == "__main__":
    main()
