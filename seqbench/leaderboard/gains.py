"""Whether an entry clearly beats training from scratch with as many passes through the network."""

import math
from dataclasses import dataclass

from seqbench.family import Measure
from seqbench.leaderboard.entry import Entry, Standard
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.records.groups import Group

AFRESH = "starting afresh"  # the name of the reference baseline that trains from scratch
AFRESH_THRICE = f"{AFRESH}, three passes"  # entries with several passes must also beat this


@dataclass(frozen=True)
class Gain:
    """How an entry compares with one reference baseline, whose name is `line`."""

    line: str
    change: Interval | None  # paired by seed
    is_clear: bool  # the whole confidence interval favours the entry


def passes_of(entry: Entry) -> float:
    """Return the entry's passes per trial. The open track has no limit on them."""
    if isinstance(entry.track, Standard):
        return entry.track.passes_per_trial
    return 1 if entry.reference else math.inf


def gain_measure(group: Group) -> Measure:
    """Return the metric by which the group is compared with training from scratch."""
    return aggregate.family(group).gain or aggregate.headline(group)


def gain(group: Group, passes: float, lines: dict[str, Group]) -> Gain | None:
    """Return the group's smallest gain over the reference baselines that it must beat."""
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
