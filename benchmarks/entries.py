"""Enter the baselines on every board for which benchmarks/records has all their runs.

An entry includes its own control if that has been run. An existing entry is rewritten only if its
runs or its tuning have changed, so that it keeps its digest.

python -m benchmarks.entries
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.results import RECORDS, ROOT
from seqbench.families import SUITE
from seqbench.leaderboard.entry import SEEDS, Opened, open_entry
from seqbench.leaderboard.rules import control_options
from seqbench.leaderboard.submitting import submit
from seqbench.leaderboard.transfer import FROM_SCRATCH
from seqbench.records.groups import Stored, stored_runs
from seqbench.records.record import Record
from seqbench.studies.tried import Tried, read_tuning

TUNINGS = ROOT / "benchmarks/tuning"
_SCRATCH = {"control": "scratch"}
_REFERENCES: list[tuple[str, dict[str, Any]]] = [
    (FROM_SCRATCH, _SCRATCH),
    ("known boundaries", {"control": "announced"}),
    ("joint training", {"control": "joint"}),
    ("joint training", {"tasks": 1}),
]
_UNCOUNTED_PASSES = {"replay": 2, "ewc": 1.1, "lwf": 2}  # for runs of 0.2, which have no count
_PREFIXES = {scenario: name.lower() for name, scenario in SUITE.items()}
_PREFIXES[SUITE["RandomLabel"]] = "random-label-textures"

SPLIT_MNIST = "Stream-Split-MNIST-Paper-v1"
# This board is not tuned. It has the published settings, so that it can be compared with papers.
_ON_SPLIT_MNIST: list[tuple[dict[str, Any], str, dict[str, Any]]] = [
    (_SCRATCH, "sequential", {}),
    ({"control": "joint"}, "sequential", {}),
    ({}, "sequential", {}),
    ({}, "ewc", {"strength": 200.0}),
    ({}, "si", {"strength": 600.0}),
    ({}, "replay", {"capacity": 1100}),
    ({}, "er-ace", {"capacity": 1100}),
]
# These boards are not tuned either. Their default learning rate was chosen in calibration.
_ON_MASTERY = {
    "Color": ("sequential", "modulated"),
    "Shape": ("sequential", "modulated", "multi-head", "maml"),
    "Texture": ("sequential",),
}
_ON_OPEN_TRACK = {
    "multi-head": "Its ten heads give it more parameters than the standard track permits.",
}


class Setting(NamedTuple):
    """An agent with its options, on a scenario with its options."""

    scenario: str
    options: dict[str, Any]
    agent: str
    agent_options: dict[str, Any]


PlannedEntry = tuple[str, Setting, dict[str, Any]]
"""An entry's file name, its setting, and the fields that describe it."""


def _about(setting: Setting, tuning: list[Tried]) -> dict[str, Any]:
    names = (name for name, options in _REFERENCES if options == setting.options)
    # In mastery the old tasks must stay mastered, so from scratch each needs its own network.
    reference = FROM_SCRATCH if setting.agent == "per-task" else next(names, None)
    uses = "It is a reference baseline." if reference else _ON_OPEN_TRACK.get(setting.agent)
    track = {"name": "open", "uses": uses} if uses else {"name": "standard", "keeps_rules": True}
    return {
        "name": reference or setting.agent,
        "authors": ["The seqbench developers"],
        "code": "baselines",
        "track": track,
        "tuning": tuning or None,
        "reference": reference,
    }


def _boards(tuning: str, scenario: str) -> dict[str, str]:
    """Return the scenario ids that use a tuning, by the prefix of their entries' file names."""
    if tuning != "mastery":
        return {_PREFIXES.get(scenario, tuning): scenario}
    dimensions = ("Color", "Shape", "Texture")
    return {f"mastery-{each.lower()}": scenario.replace("Color", each) for each in dimensions}


def _entry(board: str, setting: Setting, tuning: list[Tried]) -> PlannedEntry:
    about = _about(setting, tuning)
    return f"{board}-{about['name'].replace(' ', '-')}.json", setting, about


def untuned() -> Iterator[PlannedEntry]:
    """Yield the entries that have published or default settings."""
    for each in _ON_SPLIT_MNIST:
        yield _entry("split-mnist", Setting(SPLIT_MNIST, *each), [])
    for dimension, agents in _ON_MASTERY.items():
        board, scenario = f"mastery-v2-{dimension.lower()}", f"Mastery-{dimension}-Small-v2"
        yield _entry(board, Setting(scenario, _SCRATCH, "sequential", {}), [])
        yield from (_entry(board, Setting(scenario, {}, agent, {}), []) for agent in agents)


def planned(folder: Path = TUNINGS) -> Iterator[PlannedEntry]:
    """Yield an entry for each setting that a tuning chose."""
    for file in sorted(folder.rglob("*.json")):
        tunings = defaultdict(list)
        for each in read_tuning(file):
            tunings[each.scenario, str(each.options), each.agent].append(each)
        for tuning in tunings.values():
            [chosen] = (each for each in tuning if each.chosen)
            # A board's control may be tuned on a fifth of the tasks, but it plays all of them.
            is_scratch = chosen.options.get("control") == "scratch"
            options = _SCRATCH if is_scratch else chosen.options
            for board, scenario in _boards(file.stem, chosen.scenario).items():
                setting = Setting(scenario, options, chosen.agent, chosen.agent_options)
                yield _entry(board, setting, tuning)


def _by_rule(setting: Setting, runs: list[Stored]) -> dict[str | None, list[Stored]]:
    """Return the setting's complete sets of runs, by the earlier rule that made them, if any."""
    found: dict[str | None, dict[int, Stored]] = defaultdict(dict)
    for run in (each for each in runs if each.folder.parts[-3].startswith(setting.scenario)):
        record, agent = run.record, run.record.agent
        if Setting(record.scenario, record.options, agent.name, agent.options) == setting:
            found[agent.earlier_rule][record.seed] = run
    complete = {rule: own for rule, own in found.items() if own.keys() >= set(SEEDS)}
    return {rule: [own[seed] for seed in SEEDS] for rule, own in complete.items()}


def runs_of(setting: Setting, with_control: bool, runs: list[Stored]) -> list[Stored]:
    """Return the runs for an entry, under today's rule if there are such runs."""
    if not (found := _by_rule(setting, runs)):
        return []
    rule = None if None in found else max(map(str, found))
    controls = (
        _by_rule(setting._replace(options=options), runs).get(rule)
        for options in (control_options(setting.scenario) if with_control else ())
    )
    return found[rule] + next(filter(None, controls), [])


def main() -> None:
    stored = stored_runs(RECORDS)
    for name, setting, about in (*planned(), *untuned()):
        runs, out = runs_of(setting, not about["reference"], stored), ROOT / "leaderboards" / name
        records = [each.record for each in runs]
        if not runs:
            print(f"No entry {name}: it lacks runs with {setting.agent_options}.")
        elif not out.exists() or _is_stale(open_entry(out), records, about["tuning"]):
            if not about["reference"] and records[0].agent.examples_passed is None:
                about["track"]["passes_per_trial"] = _UNCOUNTED_PASSES.get(setting.agent, 1)
            about["code_version"] = records[0].platform.versions["seqbench"]
            submit([each.folder for each in runs], about, out, link=True, data_dir=None)


def _is_stale(opened: Opened, records: list[Record], tuning: list[Tried] | None) -> bool:
    entered, found = ([each.observations for each in runs] for runs in (opened.records, records))
    return entered != found or opened.entry.tuning != tuning


if __name__ == "__main__":
    main()
