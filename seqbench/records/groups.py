"""Finding the records below folders, and grouping those that differ only in their seed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, Platform, Record, load
from seqbench.text import labelled, printable

Source = Record | str | os.PathLike[str]
Runs = Source | Iterable[Source]

_CONDITIONS: dict[str, Callable[[Platform], object]] = {
    "seqbench's version": lambda platform: platform.versions.get("seqbench"),
    "torch's version": lambda platform: platform.versions.get("torch"),
    "device": lambda platform: platform.device,
    "precision": lambda platform: platform.precision,
    "adapter": lambda platform: platform.door,
}


def run_folders(given: str | os.PathLike[str]) -> list[Path]:
    """Every finished run in or below a folder, each once. Links are followed."""
    top = user_path(given)
    if not top.is_dir():
        return [top]
    found, unfinished, seen = [], [], set()

    def unreadable(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Runs may lie in it.")

    for name, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:  # a link may lead back up
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders.sort()
        if FILE_NAME in files:
            found.append(folder)
        elif CHECKPOINT_NAME in files:
            unfinished.append(folder)
        for link in (folder / each for each in files if each != FILE_NAME):
            if link.is_symlink() and not link.exists():
                log.warning("Left out %s, a link that leads nowhere.", link)
    if not found:
        advice = "Repeat its command to finish the run." if unfinished else "Give a run's folder."
        raise InputError(f"There is no finished run in {top}. {advice}")
    for path in unfinished:
        log.warning("Left out %s, which is not finished.", path)
    return found


def find_runs(runs: Runs) -> list[tuple[Path | None, Record]]:
    """The records given, and those in or below the folders given, each with its folder.

    A copy of a run counts once, and so does a repeat of it that observed the same.
    """
    single = isinstance(runs, Record | str | os.PathLike) or not isinstance(runs, Iterable)
    found: list[tuple[Path | None, Record]] = []
    for source in [runs] if single else runs:  # type: ignore[union-attr]
        if isinstance(source, Record):
            found.append((None, source))
        elif isinstance(source, str | os.PathLike):
            found += [(path, load(path)) for path in run_folders(source)]
        else:
            raise InputError(f"Give records or their folders, not a {type(source).__name__}.")
    if not found:
        raise InputError("No runs were given. Give records, or folders with runs below them.")
    kept, alike = [], defaultdict[object, list[Record]](list)
    for path, record in found:
        earlier = alike[_condition(record), record.seed]
        if not any(_observed_alike(record, other) for other in earlier):
            earlier.append(record)
            kept.append((path, record))
    return kept


def _condition(record: Record) -> tuple[str, str, tuple[str, str]]:
    scenario = labelled(record.scenario, record.options)
    return scenario, record.data.fingerprint, AgentIdentity.of(record.agent).key


def _observed_alike(a: Record, b: Record) -> bool:
    """Diagnostics aside, of which a later version may record more."""
    aside = {"stages": {"__all__": {"diagnostics"}}}
    return a.observations.model_dump(exclude=aside) == b.observations.model_dump(exclude=aside)


def load_all(runs: Runs) -> list[Record]:
    return [record for _, record in find_runs(runs)]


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
    def identity(self) -> AgentIdentity:
        return AgentIdentity.of(self.first.agent)

    @property
    def network(self) -> str | None:
        return self.first.agent.network

    @property
    def idle(self) -> list[str]:
        """The agent's methods that did nothing in any run."""
        reports = [r.agent.activity for r in self.runs.values() if r.agent.activity]
        acted = {name for each in reports for name, counts in each.items() if any(counts.values())}
        return sorted({name for each in reports for name in each} - acted)

    @property
    def notice(self) -> str | None:
        """If the runs were made under conditions that may change their results."""
        mixed = [
            f"{what} ({', '.join(sorted(found))})"
            for what, read in _CONDITIONS.items()
            if len(found := {str(read(record.platform)) for record in self.runs.values()}) > 1
        ]
        return printable(f"The runs of {self} differ in {' and '.join(mixed)}.") if mixed else None

    def only(self, seeds: Iterable[int]) -> "Group":
        """With all its seeds it is the same group, whose scores need not be computed again."""
        runs = {seed: self.runs[seed] for seed in sorted(seeds)}
        return self if len(runs) == len(self.runs) else replace(self, runs=runs)

    def __str__(self) -> str:
        return f"{self.scenario}, {self.agent}"


def grouped(records: Iterable[Record]) -> list[Group]:
    """Labels tell any two groups apart. A seed that occurs twice in a group is refused."""
    found: dict[tuple[str, str, str, tuple[str, str]], dict[int, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda record: record.seed):
        scenario, fingerprint, identity = _condition(record)
        agent = labelled(record.agent.name, record.agent.options)
        held = found[scenario, fingerprint, agent, identity].setdefault(record.seed, record)
        if held is not record and not _observed_alike(held, record):
            raise InputError(
                f"There are two different runs of {scenario}, {agent}, seed {record.seed}. "
                "Give the folders of one of them only."
            )

    # A baseline's defaults follow its rule, which the scenario's version tells.
    data, versions = defaultdict(set), defaultdict(set)
    for (scenario, fingerprint, agent, identity), runs in found.items():
        data[scenario].add(fingerprint)
        versions[agent, next(iter(runs.values())).agent.rule].add(identity)
    groups = []
    for (scenario, fingerprint, agent, _), runs in sorted(found.items()):
        first = next(iter(runs.values())).agent
        if len(versions[agent, first.rule]) > 1:  # its code or defaults changed between the runs
            agent = labelled(first.name, AgentIdentity.of(first).parts)
        if len(data[scenario]) > 1:
            scenario = labelled(scenario, {"data": fingerprint[:8]})
        groups.append(Group(scenario, agent, runs))
        if notice := groups[-1].notice:
            log.warning("%s", notice)
    return groups
