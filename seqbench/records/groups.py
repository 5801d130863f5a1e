"""Finding the records in folders and packs, and grouping those that differ only in their seed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.migrations.rules import MIXED
from seqbench.notices import log, say_once
from seqbench.records.identity import AgentIdentity
from seqbench.records.packs import SUFFIX, Packed, is_pack, packed_at, packed_in
from seqbench.records.reading import read_bytes
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, Platform, Record, load, parse_record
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
_EARLIER_RULE = (
    "Runs labelled with a rule were made, at least in part, before their baseline was corrected. "
    "Repeat them for a fair comparison. CHANGELOG.md lists the corrections."
)


@dataclass(frozen=True, eq=False)
class Stored:
    """A finished run, which is read when it is needed."""

    folder: Path  # as `load` takes it; if the run is packed, it need not exist
    packed: Packed | None = None

    @property
    def file(self) -> Path:
        if self.packed:
            return self.packed.pack / self.packed.name
        return self.folder / FILE_NAME if self.folder.is_dir() else self.folder

    @property
    def home(self) -> Path:
        """The real folder that the run lies in, or would if it were extracted."""
        if self.packed:
            return (self.packed.pack.resolve().parent / self.packed.name).parent
        return self.file.parent.resolve()

    @property
    def content(self) -> bytes:
        return self.packed.content if self.packed else read_bytes(self.file)

    @cached_property
    def record(self) -> Record:
        return parse_record(self.content, self.file) if self.packed else load(self.folder)


def stored_runs(given: str | os.PathLike[str]) -> list[Stored]:
    """Every finished run in or below a folder or a pack. Links are followed."""
    top = user_path(given)
    if top.exists() and not top.is_dir() and not is_pack(top):
        return [Stored(top)]
    found, unfinished = packed_runs(top), []
    if not (found or top.exists()):
        raise InputError(f"There is no record at {top}. Give the folder of a finished run.")
    for folder, files in _walk(top):
        if FILE_NAME in files:
            found.append(Stored(folder))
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
    return sorted(found, key=lambda run: run.folder.parts)


def packed_runs(top: Path) -> list[Stored]:
    """The runs at or below a path that are in packs, whether these lie above it or below."""
    places = [
        (top / inner, packed)
        for inner, packed in ([] if (top / FILE_NAME).exists() else packed_at(top))
        if not (top / inner).exists()  # a run on disk hides what a pack above has in its place
    ]
    for folder, files in _walk(top):
        for pack in (folder / name for name in sorted(files) if name.endswith(SUFFIX)):
            places += [(folder / inner, packed) for inner, packed in packed_in(pack)]
    # Studies that share a run each have it in their pack.
    unique = {(file, packed.content): packed for file, packed in places if file.name == FILE_NAME}
    return [Stored(file.parent, packed) for (file, _), packed in unique.items()]


def _walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, with the names of its files."""
    seen = set()

    def unreadable(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Runs may lie in it.")

    if not top.is_dir():
        return
    for name, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:  # a link may lead back up
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders.sort()
        yield folder, files


def find_runs(runs: Runs) -> list[tuple[Path | None, Record]]:
    """The records given, and those in or below the folders and packs given, each with its folder.

    A copy of a run counts once, and so does a repeat of it that observed the same.
    """
    single = isinstance(runs, Record | str | os.PathLike) or not isinstance(runs, Iterable)
    found: list[tuple[Path | None, Record]] = []
    for source in [runs] if single else runs:  # type: ignore[union-attr]
        if isinstance(source, Record):
            found.append((None, source))
        elif isinstance(source, str | os.PathLike):
            found += [(run.folder, run.record) for run in stored_runs(source)]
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


@dataclass(frozen=True)
class Naming:
    """What figures and tables call a group."""

    agent: str
    options: tuple[str, ...]  # of the agent, each as a word
    conditions: tuple[str, ...]  # the scenario's options, likewise
    place: int | None = None  # in the order of methods, if the reader chose one


@dataclass(frozen=True, eq=False)
class Group:
    """The runs of one agent with one set of options, on one scenario and its data."""

    scenario: str  # the id and options, as a label
    agent: str  # the name and options, as a label
    runs: dict[int, Record]  # by seed, in order
    naming: Naming | None = None
    is_outdated: bool = False  # made under an earlier rule, and shown beside runs of today's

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

    data, versions, with_todays = defaultdict(set), defaultdict(set), set()
    for (scenario, fingerprint, agent, identity), runs in found.items():
        first = next(iter(runs.values())).agent
        data[scenario].add(fingerprint)
        versions[agent, first.earlier_rule].add(identity)
        if first.rule and not first.earlier_rule:
            with_todays.add(scenario)
    groups = []
    for (scenario, fingerprint, agent, _), runs in sorted(found.items()):
        first = next(iter(runs.values())).agent
        rule = first.earlier_rule
        is_outdated = rule == MIXED or (rule is not None and scenario in with_todays)
        if len(versions[agent, rule]) > 1:  # its code or defaults changed
            agent = labelled(first.name, AgentIdentity.of(first).parts)
        elif is_outdated:
            agent = labelled(first.name, first.options | {"rule": rule})
        if is_outdated:
            say_once(_EARLIER_RULE)
        if len(data[scenario]) > 1:
            scenario = labelled(scenario, {"data": fingerprint[:8]})
        groups.append(Group(scenario, agent, runs, is_outdated=is_outdated))
        if notice := groups[-1].notice:
            log.warning("%s", notice)
    return groups
