"""Ranking the valid entries on a board for each scenario and track, as plain JSON values."""

from collections import defaultdict
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from seqbench.catalogue import registrations
from seqbench.families import SUITE
from seqbench.leaderboard.collecting import Entered, board_controls
from seqbench.leaderboard.entry import Standard
from seqbench.leaderboard.reruns import Rerun
from seqbench.leaderboard.standard import REFERENCE
from seqbench.leaderboard.suite import row_passes
from seqbench.leaderboard.transfer import (
    FROM_SCRATCH,
    Transfer,
    is_board_control,
    no_change,
    transfer_of,
)
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval, paired_interval
from seqbench.records.groups import Group

Board = dict[str, Any]
Row = dict[str, Any]

_MAX_POINTS = 25
_NO_TRANSFER = dict.fromkeys(("transfer", "transfer_against", "transfer_is_clear", "gain"))
_NO_TRANSFER |= dict.fromkeys(("beats_scratch", "own_control", "lacks_control"))


def boards(rows: list[Entered], reruns: list[Rerun]) -> list[Board]:
    """Return a board for each scenario and track of the rows, in the order of the page."""
    fields: dict[tuple[str, bool], list[Entered]] = defaultdict(list)
    for row in (each for each in rows if not each.opened.entry.reference):
        fields[row.scenario, not isinstance(row.opened.entry.track, Standard)].append(row)
    return [
        _board(fields[key], [each for each in rows if each.scenario == key[0]], reruns)
        for key in sorted(fields, key=lambda each: _board_order(*each))
    ]


def _board_order(scenario: str, is_open: bool) -> tuple[bool, int, str, bool]:
    in_suite = [*SUITE.values(), scenario].index(scenario)
    return bool(registrations()[scenario].superseded), in_suite, scenario, is_open


def _board(field: list[Entered], on_scenario: list[Entered], reruns: list[Rerun]) -> Board:
    """Return the board of `field`. `on_scenario` also has the other track and the references."""
    first, scenario = field[0].runs, field[0].scenario
    control, plain = board_controls(on_scenario).get(scenario), _plain_learner(on_scenario)
    transfers = {row: transfer_of(*row, control) for row in field} if control else {}
    keys = {
        row: transfers[row].rank_key if control else aggregate.rank_key(row.runs) for row in field
    }
    field = sorted(field, key=lambda row: (keys[row], row.opened.entry.name))
    ranked = [row for row in field if not (control and transfers[row].lacks_control)]

    def described(row: Entered) -> Row:
        is_ranked = row in ranked
        return (
            {
                "rank": 1 + sum(keys[each] < keys[row] for each in ranked) if is_ranked else None,
                "tied_with_leader": is_ranked and _is_tied(row, ranked[0], transfers),
            }
            | _description(row, reruns)
            | _results(row, plain)
            | (_transfer(transfers[row]) if row in transfers else _NO_TRANSFER)
        )

    references = [described(row) for row in on_scenario if row.opened.entry.reference]
    known, curve = registrations()[scenario], aggregate.family(first).curve(first.first)
    return {
        "scenario": scenario,
        "title": known.title,
        "track": field[0].opened.entry.track.name,
        "family": first.first.family,
        "metric": aggregate.headline(first).key,
        "ranked_by": "transfer" if control else "score",
        "about": known.about,
        "superseded": known.superseded,
        "axes": curve and [curve.x, curve.y],
        "rows": [*map(described, sorted(field, key=lambda row: row not in ranked))],
        "references": sorted(references, key=lambda each: each["reference"]),
    }


def _plain_learner(rows: list[Entered]) -> Group | None:
    """Return the runs of the untuned reference learner, which boards without a control have."""
    for opened, runs in rows:
        if opened.path.stem == runs.agent == REFERENCE and not runs.first.options:
            return runs
    return None


def _is_tied(row: Entered, leader: Entered, transfers: dict[Entered, Transfer]) -> bool:
    """Return whether a test that is paired by seed cannot tell another row from the leader."""
    measure = aggregate.headline(row.runs)
    first, second = (
        transfers[each].by_seed if transfers else aggregate.values(each.runs, measure)
        for each in (leader, row)
    )
    if row is leader or first is None or second is None:
        return False
    _, low, high, _ = paired_interval(first, second, measure.geometric)
    return low is not None and high is not None and low <= no_change(measure) <= high


def _transfer(found: Transfer) -> Row:
    second, own = aggregate.family(found.runs).gain, found.own_control
    return {
        "transfer": _interval_json(found.interval),
        "transfer_against": "own control" if found.control is own else "board's control",
        "transfer_is_clear": found.is_clear,
        "gain": second and _interval_json(aggregate.change(found.control, found.runs, second)),
        "beats_scratch": found.is_positive,
        "own_control": own and _interval_json(aggregate.estimate(own, found.measure)),
        "lacks_control": found.lacks_control,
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
        [rounded(part.mean() + 1), rounded(mean(run[x] for run in values for x in part))]
        for part in parts
    ]


def _description(row: Entered, reruns: list[Rerun]) -> Row:
    (opened, group), passes = row, row_passes(row)
    entry, this = opened.entry, (opened.digest, row.scenario)
    kinds = sorted({each.kind for each in reruns if (each.entry, each.scenario) == this})
    renamed = dict.fromkeys(("name", "reference"), FROM_SCRATCH) if is_board_control(entry) else {}
    return {
        **entry.model_dump(mode="json", exclude={"format", "records", "tuning"}),
        **renamed,
        "agent": {"name": entry.agent.name, "options": entry.agent.options_on(row.scenario)},
        "meta_tested": "meta_test" in group.first.options,
        "options": group.first.options,
        "network": group.network,
        "earlier_rule": group.first.agent.earlier_rule,
        "passes_per_trial": passes and rounded(passes),
        "idle": group.idle,
        "status": "rerun" if kinds else "consistent",
        "reruns": kinds,
    }


def _results(row: Entered, reference: Group | None) -> Row:
    opened, group = row
    measure, runs = aggregate.headline(group), list(group.runs.values())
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
        "stages_completed": rounded(aggregate.stages_completed(group)),
        "speed_up": _interval_json(faster),
        "gap": _interval_json(aggregate.gap(group, opened.groups)),
        "accuracy_before": rounded(fmean(before)) if before else None,
        "state_bytes": max(states) if min(states) >= 0 else None,
        "seconds": rounded(fmean(run.seconds.agent for run in runs)),
        "hardware": sorted(
            {
                f"{r.platform.device}, threads: {r.platform.threads}; {r.platform.machine}"
                for r in runs
            }
        ),
    }


def rounded(value: float) -> float:
    """Round a value, so that the files are the same on every machine.

    The tables round it again, so even a large value keeps many more digits than they show.
    """
    return float(f"{value:.7g}" if abs(value) < 100 else f"{value:.4f}")


def _interval_json(interval: Interval | None) -> dict[str, float] | None:
    if interval is None:
        return None
    return {end: rounded(getattr(interval, end)) for end in ("mean", "low", "high")}
