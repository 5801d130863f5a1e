"""Gathering the entries of a leaderboard: those in a folder, and those that come with seqbench."""

from pathlib import Path
from typing import NamedTuple

from seqbench.errors import InputError
from seqbench.leaderboard import reruns, stored
from seqbench.leaderboard.entry import NOT_ENTRIES, Entry, Opened
from seqbench.leaderboard.rules import open_valid
from seqbench.leaderboard.transfer import FROM_SCRATCH, is_board_control
from seqbench.notices import say_once
from seqbench.records.groups import Group


class Entered(NamedTuple):
    """An entry's runs on one scenario, which make one row of a board."""

    opened: Opened
    runs: Group

    @property
    def scenario(self) -> str:
        """The id of the scenario."""
        return self.runs.first.scenario


def _names(entry: Entry) -> set[str]:
    """Return the names that no other entry on the same board may have."""
    role = FROM_SCRATCH if is_board_control(entry) else entry.reference or entry.name
    return {entry.name.casefold(), role.casefold()}


def in_folder(place: Path, data_dir: Path | None = None) -> list[Entered]:
    """Validate the entries in a folder, or the one in a file, and return their rows."""
    files = sorted(path for path in place.rglob("*.json") if path.name not in NOT_ENTRIES)
    if not (files or place.is_file()):
        raise InputError(f"There is no entry in {place}. Make one with `seqbench submit`.")
    entries = [open_valid(path, data_dir) for path in files or [place]]
    rows = [Entered(opened, runs) for opened in entries for runs in opened.ranked]
    holders: dict[tuple[str, str], Opened] = {}
    for row in rows:
        for name in _names(row.opened.entry):
            if (other := holders.setdefault((row.scenario, name), row.opened)) is not row.opened:
                raise InputError(
                    f"{other.path} and {row.opened.path} both enter {row.scenario} as {name!r}. "
                    "Rename one, or remove it."
                )
    return rows


def shipped(scenario_ids: set[str], besides: list[Entered] | None = None) -> list[Entered]:
    """Return the rows that come with seqbench, except those whose names `besides` has taken.

    They are not validated again, since that was done before they were released.
    """
    taken = {(row.scenario, name) for row in besides or () for name in _names(row.opened.entry)}
    controls = {r.scenario: r.opened for r in besides or () if is_board_control(r.opened.entry)}

    def is_wanted(entry: Entry, scenario: str) -> bool:
        if is_board_control(entry) and (own := controls.get(scenario)) and own.entry != entry:
            say_once(f"{own.path} replaces seqbench's own control, so transfer will differ.")
        if is_board_control(entry):
            return scenario in scenario_ids and scenario not in controls
        return scenario in scenario_ids and not any((scenario, n) in taken for n in _names(entry))

    return [
        Entered(opened, runs)
        for opened in stored.opened_entries(is_wanted)
        for runs in opened.ranked
        if is_wanted(opened.entry, runs.first.scenario)
    ]


def board_controls(rows: list[Entered]) -> dict[str, Group]:
    """Return the runs of the tuned plain learner from scratch, by scenario id."""
    return {row.scenario: row.runs for row in rows if is_board_control(row.opened.entry)}


def shipped_controls(scenario_ids: set[str]) -> dict[str, Group]:
    """Return the boards' controls that come with seqbench, without reading any other entry."""
    entries = stored.opened_entries(lambda e, name: is_board_control(e) and name in scenario_ids)
    return {runs.first.scenario: runs for opened in entries for runs in opened.ranked}


def known_reruns(place: Path) -> list[reruns.Rerun]:
    """Return the reruns that are listed in a folder, and those that come with seqbench."""
    folders = [stored.ROOT / stored.ENTRIES, *([place] if place.is_dir() else [])]
    return [each for folder in folders for each in reruns.read_reruns(folder / reruns.FILE_NAME)]
