"""The runs of the built-in baselines on the leaderboard, which are installed with the package."""

import lzma
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from pydantic import JsonValue

from seqbench.catalogue import registrations
from seqbench.errors import InputError, unknown
from seqbench.leaderboard.entry import NOT_ENTRIES, Entry, Link, Opened, content_digest
from seqbench.metrics.aggregate import controls as controls_of
from seqbench.metrics.aggregate import is_control
from seqbench.notices import log
from seqbench.records.groups import grouped
from seqbench.records.packs import SUFFIX, read_pack
from seqbench.records.reading import read_json
from seqbench.records.record import FILE_NAME, Record, load, parse_record

# A wheel has both folders below _stored (see pyproject.toml), and a checkout has them at its top.
_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "_stored" if (_PACKAGE / "_stored").is_dir() else _PACKAGE.parent
ENTRIES, _PACKS = "leaderboards", "benchmarks/records"


def baseline_runs(scenario_id: str, *, controls: bool = False) -> list[Record]:
    """Return the stored runs of every method on a scenario's leaderboard.

    They cover seeds 0 to 9 on both tracks. They come with the package, and need no download.

    Args:
        scenario_id: The id of a scenario that has a leaderboard.
        controls: Whether to add the reference baselines and each method's control runs, such as
            training from scratch. Tables then show the gap to the control, and figures draw it.

    Raises:
        InputError: If the id is unknown, or if no runs are stored for it.
    """
    if not isinstance(scenario_id, str) or scenario_id not in registrations():
        raise unknown("scenario", scenario_id, registrations(), "`seqbench list` has the ids.")
    if found := _board(scenario_id, controls):
        return found
    raise _no_board([scenario_id])


def tuned_options(scenario_id: str, agent: str) -> dict[str, JsonValue]:
    """Return the options that tuning chose for a baseline on a scenario's leaderboard.

    Args:
        scenario_id: The id of a scenario that has a leaderboard.
        agent: The baseline's name.

    Returns:
        A dict to pass to `seqbench.run` as `agent_options`.

    Raises:
        InputError: If that leaderboard has no tuned entry of this baseline.
    """
    known = {
        entry.agent.name: entry.agent.options_on(scenario_id)
        for entry in _entries(ROOT).values()
        if entry.tuning and not entry.reference and scenario_id in map(_id_of, entry.records)
    }
    if agent not in known:
        others = (
            f"Its tuned baselines are: {', '.join(sorted(known))}." if known else "It has none."
        )
        raise InputError(f"{agent} is not a tuned baseline of {scenario_id}. {others}")
    return dict(known[agent])


def baselines_for(records: Iterable[Record], controls: bool = False) -> list[Record]:
    """Return the stored runs for each of the records' scenarios that has a leaderboard."""
    boards = {each: _board(each, controls) for each in sorted({r.scenario for r in records})}
    lacking = [each for each, runs in boards.items() if not runs]
    if len(lacking) == len(boards):
        raise _no_board(lacking)
    for each in lacking:
        log.warning("No baselines are stored for %s.", each)
    return [record for runs in boards.values() for record in runs]


def with_baselines(records: list[Record]) -> list[Record]:
    """Return the records plus the stored baselines, except for methods that the records have."""

    def method(record: Record) -> str:
        return repr((record.scenario, record.options, record.agent.name, record.agent.options))

    own = {*map(method, records)}
    return records + [each for each in baselines_for(records, True) if method(each) not in own]


def _no_board(ids: list[str]) -> InputError:
    known = {_id_of(each) for entry in _entries(ROOT).values() for each in entry.records} - {None}
    return InputError(
        f"No baselines are stored for {', '.join(ids)}. Run those that you need, or choose an id "
        f"that has some: {', '.join(sorted(map(str, known)))}."
    )


@cache
def _entries(root: Path) -> dict[Path, Entry]:
    files = (each for each in (root / ENTRIES).glob("*.json") if each.name not in NOT_ENTRIES)
    return {file: Entry.model_validate(read_json(file)) for file in sorted(files)}


def opened_entries(is_wanted: Callable[[Entry, str], bool]) -> Iterator[Opened]:
    """Yield the stored entries that are wanted on one of their scenario ids, with their runs."""
    for path, entry in _entries(ROOT).items():
        if ids := [each for each in map(_id_of, entry.records) if each and is_wanted(entry, each)]:
            packs = _likeliest_first(ROOT, ids[0])
            yield Opened(path, entry, [_follow(each, packs) for each in entry.records])


def _id_of(stored: Record | Link) -> str | None:
    """Return the run's scenario id, or None if that would require reading a linked record."""
    if isinstance(stored, Record):
        return stored.scenario
    folders = (part.partition(",")[0] for part in PurePosixPath(stored.folder).parts)
    return next((each for each in folders if each in registrations()), None)


@cache
def _likeliest_first(root: Path, scenario_id: str) -> list[Path]:
    """Return the packs in an order that avoids decompressing those that are not needed."""

    def likeness(pack: Path) -> list[bool]:
        return [a == b for a, b in zip(_first_name(pack), scenario_id, strict=False)]

    return sorted(sorted((root / _PACKS).glob(f"*{SUFFIX}")), key=likeness, reverse=True)


def _board(scenario_id: str, with_controls: bool) -> list[Record]:
    packs = _likeliest_first(ROOT, scenario_id)
    found = []
    for entry in (each for each in _entries(ROOT).values() if with_controls or not each.reference):
        near = [each for each in entry.records if _id_of(each) in (scenario_id, None)]
        wanted = entry.records if near and with_controls else near  # a control may be of another id
        records = [_follow(each, packs) for each in wanted]
        if entry.reference:
            found += [r for r in records if r.scenario == scenario_id]
            continue
        ranked = [r for r in records if r.scenario == scenario_id and not is_control(r)]
        found += ranked
        if ranked and with_controls:
            own = controls_of(grouped(ranked)[0], grouped(records))
            found += [record for group in own[:1] for record in group.runs.values()]
    return found


def _first_name(pack: Path) -> str:
    try:
        with tarfile.open(pack, "r:xz") as archive:
            return next((member.name for member in archive), "")
    except (OSError, EOFError, lzma.LZMAError, tarfile.TarError):
        return ""  # reading the pack says what is wrong with it


def _follow(stored: Record | Link, packs: list[Path]) -> Record:
    if isinstance(stored, Record):
        return stored.model_copy(deep=True)
    file = Path(os.path.normpath(ROOT / ENTRIES / stored.folder / FILE_NAME))
    for record in _stored_as(file, packs):
        if content_digest(record) == stored.sha256:
            return record
    raise InputError(f"The stored run {file.parent} is missing or changed. Install seqbench again.")


def _stored_as(file: Path, packs: list[Path]) -> Iterator[Record]:
    if file.is_file():
        yield load(file)
    name = Path(os.path.relpath(file, ROOT / _PACKS)).as_posix()
    for pack in packs:
        if content := read_pack(pack).get(name):
            yield parse_record(content, pack / name)
