"""Ranking valid entries: one board for each scenario and track, as plain JSON values."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from seqbench.errors import InputError
from seqbench.leaderboard import reruns
from seqbench.leaderboard.entry import Opened, Standard
from seqbench.leaderboard.rules import REFERENCE, open_valid
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.records.groups import Group

Board = dict[str, Any]

NOT_ENTRIES = ("schema.json", "boards.json", reruns.FILE_NAME, "record.json")


def _entries(folder: Path, data_dir: Path | None) -> list[Opened]:
    files = sorted(path for path in folder.rglob("*.json") if path.name not in NOT_ENTRIES)
    if not files:
        raise InputError(f"There is no entry in {folder}. Make one with `seqbench submit`.")
    return [open_valid(path, data_dir) for path in files]


def boards(folder: Path, data_dir: Path | None = None) -> list[Board]:
    entries, rerun = _entries(folder, data_dir), reruns.read_reruns(folder / reruns.FILE_NAME)
    fields: dict[tuple[str, bool], list[tuple[Opened, Group]]] = defaultdict(list)
    references: dict[str, Group] = {}
    names: dict[tuple[str, str], Opened] = {}
    for opened in entries:
        for group in opened.ranked:
            scenario, entry = group.first.scenario, opened.entry
            fields[scenario, not isinstance(entry.track, Standard)].append((opened, group))
            other = names.setdefault((scenario, entry.name.casefold()), opened)
            if other is not opened:
                raise InputError(
                    f"{other.path} and {opened.path} both enter {scenario} as {entry.name!r}. "
                    "Rename one, or remove it."
                )
            is_reference = (opened.path, group.agent) == (folder / f"{REFERENCE}.json", REFERENCE)
            if is_reference and not group.first.options:
                references[scenario] = group

    made = []
    for (scenario, is_open), field in sorted(fields.items()):
        field.sort(key=lambda each: (aggregate.rank_key(each[1]), each[0].entry.name))
        keys, leader = [aggregate.rank_key(group) for _, group in field], field[0][1]
        rows = [
            {"rank": keys.index(key) + 1}
            | _about(opened, group, rerun)
            | _results(opened, group, leader, references.get(scenario))
            for key, (opened, group) in zip(keys, field, strict=True)
        ]
        made.append(
            {
                "scenario": scenario,
                "track": "open" if is_open else "standard",
                "family": leader.first.family,
                "metric": aggregate.headline(leader).key,
                "rows": rows,
            }
        )
    return made


def _about(opened: Opened, group: Group, rerun: list[reruns.Rerun]) -> dict[str, Any]:
    this = (opened.digest, group.first.scenario)
    kinds = sorted(each.kind for each in rerun if (each.entry, each.scenario) == this)
    return opened.entry.model_dump(mode="json", exclude={"format", "records"}) | {
        "meta_tested": "meta_test" in group.first.options,
        "options": group.first.options,
        "network": group.network,
        "idle": group.idle,
        "status": "rerun" if kinds else "consistent",
        "reruns": kinds,
    }


def _results(
    opened: Opened, group: Group, leader: Group, reference: Group | None
) -> dict[str, Any]:
    measure, runs = aggregate.headline(group), list(group.runs.values())
    behind = aggregate.change(leader, group, measure)
    faster = (
        aggregate.change(group, reference, measure) if reference and measure.geometric else None
    )
    found = map(aggregate.family(group).accuracy_before, aggregate.scores(group))
    before = [each for each in found if each is not None]
    states = [max(run.agent.state_bytes or [-1]) for run in runs]
    return {
        "score": _plain(aggregate.estimate(group, measure)),
        "censored": group.censored,
        "stages_completed": _rounded(aggregate.stages_completed(group)),
        "tied_with_leader": group is not leader and _includes(behind, measure.geometric),
        "speed_up": _plain(faster),
        "gap": _plain(aggregate.gap(group, opened.groups)),
        "accuracy_before": _rounded(fmean(before)) if before else None,
        "state_bytes": max(states) if min(states) >= 0 else None,
        "seconds": _rounded(fmean(run.seconds.agent for run in runs)),
        "hardware": sorted(
            {
                f"{r.platform.device}, threads: {r.platform.threads}; {r.platform.machine}"
                for r in runs
            }
        ),
    }


def _includes(interval: Interval | None, value: float) -> bool:
    if interval is None or interval.low is None or interval.high is None:
        return False
    return interval.low <= value <= interval.high


def _rounded(value: float) -> float:
    """So that the files are the same on every machine."""
    return float(f"{value:.7g}")


def _plain(interval: Interval | None) -> dict[str, float] | None:
    if interval is None:
        return None
    return {end: _rounded(getattr(interval, end)) for end in ("mean", "low", "high")}
