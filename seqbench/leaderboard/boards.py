"""Ranking the valid entries on a board for each scenario and track, as plain JSON values."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from seqbench.catalogue import registrations
from seqbench.errors import InputError
from seqbench.leaderboard import gains, reruns
from seqbench.leaderboard.entry import Opened, Standard
from seqbench.leaderboard.rules import open_valid
from seqbench.leaderboard.standard import REFERENCE
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.records.groups import Group

Board = dict[str, Any]
Runs = tuple[Opened, Group]

_MAX_POINTS = 25
NOT_ENTRIES = ("schema.json", "boards.json", reruns.FILE_NAME, "record.json")


def _entries(folder: Path, data_dir: Path | None) -> list[Opened]:
    files = sorted(path for path in folder.rglob("*.json") if path.name not in NOT_ENTRIES)
    if not files:
        raise InputError(f"There is no entry in {folder}. Make one with `seqbench submit`.")
    return [open_valid(path, data_dir) for path in files]


def boards(folder: Path, data_dir: Path | None = None) -> list[Board]:
    """Validate every entry in the folder, and return the boards in the order of the page."""
    entries, rerun = _entries(folder, data_dir), reruns.read_reruns(folder / reruns.FILE_NAME)
    fields: dict[tuple[str, bool], list[Runs]] = defaultdict(list)
    references: dict[str, list[Runs]] = defaultdict(list)
    plain: dict[str, Group] = {}
    names: dict[tuple[str, str], Opened] = {}
    for opened in entries:
        for group in opened.ranked:
            scenario, entry = group.first.scenario, opened.entry
            field = (
                fields[scenario, not isinstance(entry.track, Standard)]
                if not entry.reference
                else references[scenario]
            )
            field.append((opened, group))
            for name in {entry.name.casefold(), (entry.reference or entry.name).casefold()}:
                if (other := names.setdefault((scenario, name), opened)) is not opened:
                    raise InputError(
                        f"{other.path} and {opened.path} both enter {scenario} as {name!r}. "
                        "Rename one, or remove it."
                    )
            is_plain = (opened.path, group.agent) == (folder / f"{REFERENCE}.json", REFERENCE)
            if is_plain and not group.first.options:
                plain[scenario] = group

    made = []
    for (scenario, is_open), field in sorted(
        fields.items(), key=lambda each: _board_order(*each[0])
    ):
        field.sort(key=lambda each: (aggregate.rank_key(each[1]), each[0].entry.name))
        keys, leader = [aggregate.rank_key(group) for _, group in field], field[0][1]
        references[scenario].sort(key=lambda each: each[0].entry.reference or "")
        named = {o.entry.reference: g for o, g in references[scenario] if o.entry.reference}
        rows = [
            {"rank": None if opened.entry.reference else keys.index(aggregate.rank_key(group)) + 1}
            | _description(opened, group, rerun)
            | _results(opened, group, leader, plain.get(scenario))
            | _gain_columns(gains.gain(group, gains.passes_of(opened.entry), named))
            for opened, group in field + references[scenario]
        ]
        known, curve = registrations()[scenario], aggregate.family(leader).curve(leader.first)
        made.append(
            {
                "scenario": scenario,
                "track": "open" if is_open else "standard",
                "family": leader.first.family,
                "metric": aggregate.headline(leader).key,
                "about": known.about,
                "superseded": known.superseded,
                "axes": curve and [curve.x, curve.y],
                "rows": rows[: len(field)],
                "references": rows[len(field) :],
            }
        )
    return made


def _board_order(scenario: str, is_open: bool) -> tuple[bool, str, bool]:
    return bool(registrations()[scenario].superseded), scenario, is_open


def _gain_columns(found: gains.Gain | None) -> dict[str, Any]:
    if found is None:
        return dict.fromkeys(("gain", "no_gain", "gain_over"))
    return {
        "gain": _interval_json(found.change),
        "no_gain": not found.is_clear,
        "gain_over": found.line,
    }


def _curve(group: Group) -> list[list[float]] | None:
    """Return the runs' mean curve, shortened by averaging neighbouring points."""
    curves = [] if group.censored else map(aggregate.family(group).curve, group.runs.values())
    values = [each.values for each in curves if each]
    if len({*map(len, values)}) != 1:
        return None
    mean = geometric_mean if aggregate.headline(group).geometric else fmean
    parts = np.array_split(np.arange(len(values[0])), min(len(values[0]), _MAX_POINTS))
    return [
        [_rounded(part.mean() + 1), _rounded(mean(run[x] for run in values for x in part))]
        for part in parts
    ]


def _description(opened: Opened, group: Group, rerun: list[reruns.Rerun]) -> dict[str, Any]:
    this = (opened.digest, group.first.scenario)
    kinds = sorted(each.kind for each in rerun if (each.entry, each.scenario) == this)
    return opened.entry.model_dump(mode="json", exclude={"format", "records", "tuning"}) | {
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
        "score": _interval_json(aggregate.estimate(group, measure)),
        "beside": {
            key: _interval_json(aggregate.estimate(group, aggregate.find_measure(group, key)))
            for key in aggregate.family(group).beside
        },
        "curve": _curve(group),
        "censored": group.censored,
        "stages_completed": _rounded(aggregate.stages_completed(group)),
        "tied_with_leader": group is not leader
        and not opened.entry.reference
        and _includes(behind, measure.geometric),
        "speed_up": _interval_json(faster),
        "gap": _interval_json(aggregate.gap(group, opened.groups)),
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
    """Round a value, so that the files are the same on every machine.

    The tables round it again, so even a large value keeps many more digits than they show.
    """
    return float(f"{value:.7g}" if abs(value) < 100 else f"{value:.4f}")


def _interval_json(interval: Interval | None) -> dict[str, float] | None:
    if interval is None:
        return None
    return {end: _rounded(getattr(interval, end)) for end in ("mean", "low", "high")}
