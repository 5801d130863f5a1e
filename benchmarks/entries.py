"""Enters our baselines on every board for which benchmarks/records has all their runs.

An entry that exists is left as it is, so that it keeps its digest.

python -m benchmarks.entries
"""

from importlib.metadata import version

from benchmarks.results import RECORDS, ROOT
from seqbench.leaderboard.entry import SEEDS
from seqbench.leaderboard.submitting import submit
from seqbench.records.groups import stored_runs

_AVALANCHE = "An Avalanche strategy on the reference network. Its state is not measured."
_OPEN = {"per-task": "A private reference network for each task."} | {
    f"avalanche-{name}": _AVALANCHE for name in ("naive", "replay", "ewc", "lwf")
}
_PASSES = {"replay": 2, "ewc": 1.1}  # EWC's importances take 200 of a stage's 10,000 trials
_TRIED = {"ewc": 4}
_UNCOUNTED = ("sequential", "modulated", "maml")  # the Small size was calibrated with these


def main() -> None:
    stored = {run.folder for run in stored_runs(RECORDS)}
    plain = [run for run in stored if run.parts[-3].endswith("-v0") and "," not in run.parts[-2]]
    for agent in sorted({run.parts[-2] for run in plain}):
        folders = []
        for scenario in sorted({run.parts[-3] for run in plain}):
            controls = [f"{scenario},control=scratch"] * scenario.startswith("Path")
            names = (scenario, *controls)
            runs = [RECORDS / name / agent / f"seed-{seed}" for name in names for seed in SEEDS]
            folders += runs * stored.issuperset(runs)
        standard = {
            "name": "standard",
            "keeps_rules": True,
            "passes_per_trial": _PASSES.get(agent, 1),
        }
        about = {
            "name": agent,
            "authors": ["The seqbench developers"],
            "code": "baselines",
            "code_version": version("seqbench"),
            "track": {"name": "open", "uses": _OPEN[agent]} if agent in _OPEN else standard,
            "configurations_tried": None if agent in _UNCOUNTED else _TRIED.get(agent, 1),
        }
        if folders and not (out := ROOT / f"leaderboards/{agent}.json").exists():
            submit(folders, about, out, link=True, data_dir=None)


if __name__ == "__main__":
    main()
