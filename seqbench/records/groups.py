"""Finding the records below folders, and grouping those that differ only in their seed."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, AgentInfo, Record, load
from seqbench.text import labelled

Source = Record | str | os.PathLike[str]
Runs = Source | Iterable[Source]


def run_folders(given: str | os.PathLike[str]) -> list[Path]:
    """The folder itself if it is a run's, else the finished runs below it."""
    folder = user_path(given)
    if not folder.is_dir() or (folder / FILE_NAME).exists():
        return [folder]
    found = sorted(path.parent for path in folder.rglob(FILE_NAME))
    unfinished = sorted({path.parent for path in folder.rglob(CHECKPOINT_NAME)} - set(found))
    if not found:
        mend = "Repeat its command to finish the run." if unfinished else "Give a run's folder."
        raise InputError(f"There is no finished run in {folder}. {mend}")
    for path in unfinished:
        log.warning("Left out %s, which is not finished.", path)
    return found


def load_all(runs: Runs) -> list[Record]:
    """The records given, and those in or below the folders given."""
    single = isinstance(runs, Record | str | os.PathLike) or not isinstance(runs, Iterable)
    records: dict[object, Record] = {}
    for source in [runs] if single else runs:  # type: ignore[union-attr]
        if isinstance(source, Record):
            records[id(source)] = source
        elif isinstance(source, str | os.PathLike):
            records |= {path.resolve(): load(path) for path in run_folders(source)}
        else:
            raise InputError(f"Give records or their folders, not a {type(source).__name__}.")
    if not records:
        raise InputError("No runs were given. Give records, or folders with runs below them.")
    return list(records.values())


@dataclass(frozen=True, eq=False)
class Group:
    """The runs of one agent with one set of options, on one scenario and its data."""

    scenario: str  # the id and options, as a label
    agent: str  # the name and options, as a label
    runs: dict[int, Record]  # by seed, in order

    @property
    def first(self) -> Record:
        return next(iter(self.runs.values()))

    @property
    def censored(self) -> int:
        return sum(record.status == "censored" for record in self.runs.values())

    @property
    def is_scratch(self) -> bool:
        return self.first.settings.get("control") == "scratch"

    def only(self, seeds: Iterable[int]) -> "Group":
        """With all its seeds it is the same group, whose scores need not be computed again."""
        runs = {seed: self.runs[seed] for seed in sorted(seeds)}
        return self if len(runs) == len(self.runs) else replace(self, runs=runs)

    def __str__(self) -> str:
        return f"{self.scenario}, {self.agent}"


def version(agent: AgentInfo) -> str:
    """Its settings and its file's digest, as JSON. Runs are pooled only where these agree."""
    code = {"code": agent.code} if agent.code else {}
    whole = {k: int(v) for k, v in agent.settings.items() if isinstance(v, float) and v % 1 == 0}
    return json.dumps(agent.settings | whole | code, sort_keys=True)


def grouped(records: Iterable[Record]) -> list[Group]:
    """Labels tell any two groups apart. A seed that occurs twice in a group is refused."""
    found: dict[tuple[str, ...], dict[int, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda record: record.seed):
        scenario = labelled(record.scenario, record.options)
        agent = labelled(record.agent.name, record.agent.options)
        settings = version(record.agent)
        held = found[scenario, record.data.fingerprint, agent, settings].setdefault(
            record.seed, record
        )
        if held.observations != record.observations:
            raise InputError(
                f"There are two different runs of {scenario}, {agent}, seed {record.seed}. "
                "Give the folders of one of them only."
            )

    data, defaults = defaultdict(set), defaultdict(set)
    for scenario, fingerprint, agent, settings in found:
        data[scenario].add(fingerprint)
        defaults[agent].add(settings)
    groups = []
    for (scenario, fingerprint, agent, settings), runs in sorted(found.items()):
        if len(defaults[agent]) > 1:  # its code or defaults changed between the runs
            agent = labelled(next(iter(runs.values())).agent.name, json.loads(settings))
        if len(data[scenario]) > 1:
            scenario = labelled(scenario, {"data": fingerprint[:8]})
        groups.append(Group(scenario, agent, runs))
    return groups
