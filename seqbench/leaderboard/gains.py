"""Whether an entry does clearly better than starting afresh, with as many passes allowed."""

import math
from dataclasses import dataclass

from seqbench.family import Measure
from seqbench.leaderboard.entry import Entry, Standard
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.records.groups import Group

AFRESH = "starting afresh"  # the reference line that gains are measured from
AFRESH_THRICE = f"{AFRESH}, three passes"  # which an entry with more than one must beat too


@dataclass(frozen=True)
class Gain:
    line: str
    change: Interval | None  # paired by seed
    is_clear: bool  # all of that interval is for the better


def passes_of(entry: Entry) -> float:
    """The open track declares none, and may make any number."""
    if isinstance(entry.track, Standard):
        return entry.track.passes_per_trial
    return 1 if entry.reference else math.inf


def gain_measure(group: Group) -> Measure:
    return aggregate.family(group).gain or aggregate.headline(group)


def gain(group: Group, passes: float, lines: dict[str, Group]) -> Gain | None:
    """Over the line that it does worst against, of those that it must beat."""
    measure = gain_measure(group)

    def over(line: str) -> Gain:
        change = aggregate.change(lines[line], group, measure)
        ends = (change.low, change.high) if change else (None,)
        better = (end is not None and measure.sign * (end - measure.geometric) < 0 for end in ends)
        return Gain(line, change, all(better))

    def shortfall(found: Gain) -> tuple[bool, float]:
        return not found.is_clear, measure.sign * found.change.mean if found.change else math.inf

    names = (AFRESH, AFRESH_THRICE) if passes > 1 else (AFRESH,)
    rivals = (name for name in names if name in lines and lines[name] is not group)
    return max(map(over, rivals), key=shortfall, default=None)
