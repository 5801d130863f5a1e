"""Compare the trials that an agent needs for late mastery tasks with those it needs from scratch.

python -m benchmarks.calibrate_mastery ID AGENT --seeds 1000 1001 [--set K=V] [--agent-set K=V]

Prints a Markdown row for each seed. Only validation decides the figures. Runs are kept under --out,
so the same command resumes an interrupted calibration or prints a finished one again.
"""

import argparse
import hashlib
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import seqbench
from seqbench.cli.settings import agent_options, parse_pairs

FIRST_TUNING_SEED = 1000
COLUMNS = (
    "seed",
    "thousands of trials for the newest task, by stage",
    "the late tasks from scratch",
    "ratio",
    "epochs",
)


def late_tasks_alone(scenario: seqbench.Scenario, seed: int) -> list[seqbench.Scenario]:
    """Return a one-stage scenario for each task of the later half of the seed's order.

    Under the baseline curriculum a late task fills half of every batch. With half the batch size,
    a task alone takes steps of that size too, and is validated after as many of them. So each run
    is the from-scratch control for one task, without the cost of keeping up the earlier tasks.
    """
    rules = scenario.rules
    if rules.curriculum != "baseline" or rules.batch_size % 2:
        raise seqbench.InputError("This control needs curriculum=baseline and an even batch_size.")
    order = scenario.plan(seed).order[: rules.stages]
    alone = scenario.options | {"stages": 1, "batch_size": rules.batch_size // 2}
    return [
        seqbench.make(scenario.id, **alone | {"order": [scenario.facts.tasks[task]]})
        for task in order[len(order) // 2 :]
    ]


def newest_trials(record: seqbench.Record) -> list[int | None]:
    """Return each stage's trials to criterion for its newest task, or None if it never passed."""
    return [stage[-1] for stage in seqbench.score(record)["trials_to_criterion"]]


def row(record: seqbench.Record, controls: list[seqbench.Record]) -> list[str]:
    """Return the cells of COLUMNS. The ratio is that of the geometric means over the late tasks."""
    scratch = [newest_trials(control)[0] for control in controls]
    finished = [trials for trials in scratch if trials]
    ratio = "did not finish"
    if record.status == "complete" and len(finished) == len(scratch):
        ratio = f"{seqbench.score(record)['late_trials'] / geometric_mean(finished):.2f}"
    epochs = sum(len(stage.checks) for stage in record.observations.stages)
    listed = [
        ", ".join(f"{trials / 1000:g}" if trials else "never" for trials in each)
        for each in (newest_trials(record), scratch)
    ]
    return [str(record.seed), *listed, ratio, str(epochs)]


def _run(
    scenario: seqbench.Scenario, agent: str, options: dict[str, Any], seed: int, out: Path
) -> seqbench.Record:
    settings = json.dumps([agent, options, scenario.options], sort_keys=True).encode()
    folder = out / scenario.id / f"{hashlib.sha256(settings).hexdigest()[:12]}-seed{seed}"
    return seqbench.run(scenario, agent, seed, agent_options=options, out=folder)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id")
    parser.add_argument("agent")
    parser.add_argument("--seeds", type=int, nargs="+", default=[FIRST_TUNING_SEED])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--agent-set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, default=Path("runs/calibration"))
    given = parser.parse_args(arguments)
    if min(given.seeds) < FIRST_TUNING_SEED:
        parser.error(f"Calibrate on seeds from {FIRST_TUNING_SEED} up. Lower ones are for results.")
    scenario = seqbench.make(given.id, **parse_pairs(given.set, "--set"))
    options = agent_options(given.agent_set)

    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    for seed in given.seeds:
        record, *controls = (
            _run(each, given.agent, options, seed, given.out)
            for each in (scenario, *late_tasks_alone(scenario, seed))
        )
        print("|", " | ".join(row(record, controls)), "|", flush=True)


if __name__ == "__main__":
    main()
