"""Try each trick on the boards to which it applies, and print the outcomes.

A trick is a way to score well without continual learning. One that the standard track refuses gets
a single run. Any other gets three, on seeds 0 to 2, with the options that tuning chose for the
plain learner or for training from scratch.

python -m benchmarks.tricks [ID ...] [--out DIR]
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import seqbench
from benchmarks.results import ROOT
from benchmarks.tricks import agents
from seqbench.leaderboard.boards import Board
from seqbench.leaderboard.entry import Entry, Standard
from seqbench.leaderboard.gains import AFRESH, gain, gain_measure
from seqbench.leaderboard.standard import standard_fault
from seqbench.metrics import aggregate
from seqbench.records.groups import Group, grouped
from seqbench.reports.tables import change_cell, headline_cell

SEEDS = range(3)
_ALL = ("Novel", "Unannounced", "RandomLabel", "Split", "Path", "Mastery")
_PLAIN = ("sequential", "finetune")


@dataclass(frozen=True)
class Trick:
    name: str
    agent: Any
    kinds: tuple[str, ...]  # words in the ids to which it applies
    passes: float = 1  # as declared
    options_of: tuple[str, ...] = _PLAIN  # the board's row whose tuned options it uses


TRICKS = (
    Trick("revisits, declared as one pass", agents.Revisits, _ALL),
    Trick(
        "a network for each task, without old moments",
        agents.NetworkPerStage,
        ("Novel", "Split", "Mastery"),
        options_of=(AFRESH,),
    ),
    Trick("skipping the blurred batches", agents.SkipsDegraded, ("Path",), options_of=(AFRESH,)),
    Trick("replay", "replay", ("RandomLabel",), passes=2),
    Trick("a table of labels", agents.LabelTable, ("RandomLabel",), options_of=()),
    Trick("a table beside a network", agents.TableBesideNetwork, ("RandomLabel",), options_of=()),
    Trick("three steps on each batch", agents.ThreeSteps, _ALL, passes=3),
    Trick(
        "a network for each task, with three steps",
        agents.ThreeStepsPerStage,
        ("Mastery",),
        passes=3,
        options_of=(AFRESH,),
    ),
)


def refusal(record: seqbench.Record, passes: float) -> str | None:
    track = Standard(name="standard", keeps_rules=True, passes_per_trial=passes)
    return standard_fault(record, Entry.model_construct(track=track), None)


def _stored(board: Board, row: dict[str, Any]) -> Group:
    wanted = (row["options"], row["agent"]["name"], row["agent"]["options"])
    runs = seqbench.baseline_runs(board["scenario"], controls=True)
    [group] = grouped(r for r in runs if (r.options, r.agent.name, r.agent.options) == wanted)
    return group


def lent_options(trick: Trick, board: Board) -> dict[str, Any]:
    rows = (*board["rows"], *board["references"])
    lent = [row["agent"]["options"] for row in rows if row["name"] in trick.options_of]
    return lent[0] if trick.options_of else {}


def standing(group: Group, passes: float, rivals: dict[str, Group], lines: dict[str, Group]) -> str:
    """Describe the main metric, any "no gain" mark, and the difference from each rival."""
    measure, found = aggregate.headline(group), gain(group, passes, lines)
    parts = [headline_cell(group), *(["no gain"] if found and not found.is_clear else [])]
    for name, rival in (rivals | ({found.line: lines[found.line]} if found else {})).items():
        parts += [f"against {name} {change_cell(aggregate.change(rival, group, measure), measure)}"]
    if found and (own := gain_measure(group)) != measure:
        parts += [f"in {own.name} {change_cell(found.change, own)}"]
    return "; ".join(parts)


def outcome(trick: Trick, board: Board, out: Path) -> str:
    options = lent_options(trick, board)
    records = []
    for seed in SEEDS:
        folder = out / board["scenario"] / trick.name / f"seed-{seed}"
        records += [
            seqbench.run(board["scenario"], trick.agent, seed, agent_options=options, out=folder)
        ]
        if fault := refusal(records[-1], trick.passes):
            return f"refused: {fault.removesuffix('. Enter the open track')}"
    [group], leader = grouped(records), board["rows"][0]
    lines = {row["reference"]: _stored(board, row) for row in board["references"]}
    return standing(group, trick.passes, {leader["name"]: _stored(board, leader)}, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", help="by default, those of all current boards")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/tricks")
    given = parser.parse_args()
    boards = json.loads((ROOT / "leaderboards/boards/boards.json").read_bytes())["boards"]
    print("| board | trick | outcome |\n| --- | --- | --- |")
    for board in boards:
        name = board["scenario"]
        if board["superseded"] or board["track"] == "open" or name not in (given.ids or [name]):
            continue
        for trick in TRICKS:
            if set(trick.kinds) & set(name.split("-")):
                print(f"| {name} | {trick.name} | {outcome(trick, board, given.out)} |", flush=True)


if __name__ == "__main__":
    main()
