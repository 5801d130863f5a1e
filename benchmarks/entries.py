"""Enters our tuned baselines on every board for which benchmarks/records has all their runs.

An entry that exists is left as it is, so that it keeps its digest.

python -m benchmarks.entries
"""

from importlib.metadata import version
from typing import Any

from benchmarks.results import RECORDS, ROOT
from seqbench.leaderboard.boards import AFRESH
from seqbench.leaderboard.entry import SEEDS
from seqbench.leaderboard.submitting import submit
from seqbench.records.groups import stored_runs
from seqbench.studies.tried import Tried, read_tuning

TUNINGS = ROOT / "benchmarks/tuning"
_LINES = {"scratch": AFRESH, "announced": "known boundaries"}  # by the option `control`
_PASSES = {"replay": 2, "ewc": 1.1, "lwf": 2}


def _about(chosen: Tried, tried: list[Tried]) -> dict[str, Any]:
    line = _LINES.get(str(chosen.options.get("control")))
    passes = max(_PASSES.get(part, 1) for part in chosen.agent.split("+"))
    standard = {"name": "standard", "keeps_rules": True, "passes_per_trial": passes}
    return {
        "name": line or chosen.agent,
        "authors": ["The seqbench developers"],
        "code": "baselines",
        "code_version": version("seqbench"),
        "track": {"name": "open", "uses": "It is a reference line."} if line else standard,
        "tuning": tried,
        "reference": line,
    }


def main() -> None:
    runs = [*stored_runs(RECORDS)]
    for file in sorted(TUNINGS.glob("*.json")):
        tried = read_tuning(file)
        for chosen in (each for each in tried if each.chosen):
            own = [
                each
                for each in tried
                if (each.agent, each.options) == (chosen.agent, chosen.options)
            ]
            about = _about(chosen, own)
            out = ROOT / f"leaderboards/{file.stem}-{about['name'].replace(' ', '-')}.json"
            folders = {
                run.record.seed: run.folder
                for run in runs
                if run.folder.parts[-3].startswith(chosen.scenario)
                and (run.record.options, run.record.agent.name, run.record.agent.options)
                == (chosen.options, chosen.agent, chosen.agent_options)
            }
            if lacking := len(set(SEEDS) - folders.keys()):
                print(f"No entry {out.name}: it lacks {lacking} runs with {chosen.agent_options}.")
            elif not out.exists():
                submit([folders[seed] for seed in SEEDS], about, out, link=True, data_dir=None)


if __name__ == "__main__":
    main()
