"""Transfer: how much better a method does with its earlier tasks than from scratch.

There are two results from scratch. The *board's control* is the tuned plain learner, and a method's
*own control* is the method itself with the same options. Transfer is measured against the better
of the two. So whatever helps just as much without experience counts for nothing, and a weak control
of a method's own cannot lower the bar below the board's.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from seqbench.family import Measure
from seqbench.leaderboard.entry import Entry, Opened
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.migrations.rules import FROM_SCRATCH_IN_0_2
from seqbench.records.groups import Group

FROM_SCRATCH = "from scratch"
"""The name of the reference baseline that is a board's control."""


def is_board_control(entry: Entry) -> bool:
    """Return whether the entry is the tuned plain learner from scratch."""
    return (entry.reference or "").casefold() in (FROM_SCRATCH, FROM_SCRATCH_IN_0_2)


def no_change(measure: Measure) -> float:
    """Return the transfer of training from scratch: a ratio of 1, or a difference of 0."""
    return 1.0 if measure.geometric else 0.0


@dataclass(frozen=True, eq=False)
class Transfer:
    """A method's runs on one scenario, together with the two controls on the same seeds."""

    runs: Group
    board_control: Group
    own_control: Group | None

    def only(self, seeds: Collection[int]) -> "Transfer":
        """Return the transfer on some of the seeds."""
        own = self.own_control and self.own_control.only(seeds)
        return Transfer(self.runs.only(seeds), self.board_control.only(seeds), own)

    @property
    def measure(self) -> Measure:
        """The scenario's main metric."""
        return aggregate.headline(self.runs)

    @cached_property
    def control(self) -> Group:
        """The control with the better mean. Choosing for each seed would favour lucky runs."""
        return min(filter(None, (self.board_control, self.own_control)), key=aggregate.rank_key)

    @cached_property
    def interval(self) -> Interval | None:
        """The mean over seeds and its interval, or None if a run did not finish."""
        return aggregate.change(self.control, self.runs, self.measure)

    @property
    def by_seed(self) -> list[float] | None:
        """Each seed's difference from the control, or for trials its ratio to it."""
        own, control = (aggregate.values(each, self.measure) for each in (self.runs, self.control))
        if own is None or control is None:
            return None
        pairs = zip(own, control, strict=True)
        return [a / b if self.measure.geometric else a - b for a, b in pairs]

    def _is_better(self, value: float | None) -> bool:
        return value is not None and self.measure.sign * (value - no_change(self.measure)) < 0

    @property
    def is_positive(self) -> bool:
        """Whether the method's mean is better than the control's."""
        return self._is_better(self.interval and self.interval.mean)

    @property
    def is_clear(self) -> bool:
        """Whether the whole confidence interval favours the method, against both controls."""
        if self.interval is None or self.lacks_control:
            return False
        return self._is_better(self.interval.low) and self._is_better(self.interval.high)

    @property
    def lacks_control(self) -> bool:
        """Whether the method beats the board's control, and its own control may be better still.

        Its true transfer may then be anything up to `interval`, so it cannot be ranked.
        """
        if not (self.is_positive and aggregate.family(self.runs).control):
            return False
        if (own := self.own_control) is None:
            return True
        # One unfinished run must not rid a method of a control that is strong on the other seeds.
        finished = [seed for seed, run in own.runs.items() if not run.is_censored]
        if not (own.censored and finished):
            return False
        others = self.only(finished)
        return others.control is others.own_control

    @property
    def rank_key(self) -> tuple[float, ...]:
        """A key that sorts the best method first. Unfinished runs count before all else."""
        *finishing, score = aggregate.rank_key(self.runs)
        mean = self.measure.sign * self.interval.mean if self.interval else math.inf
        return *finishing, mean, 0 if self.interval else score


def transfer_of(opened: Opened, runs: Group, board_control: Group) -> Transfer:
    """Return the transfer of one of an entry's ranked groups."""
    return Transfer(runs, board_control, own_control(runs, opened.groups))


def own_control(runs: Group, groups: Iterable[Group]) -> Group | None:
    """Return the control of these runs among the groups of a valid entry, if there is one."""
    controls = (each for each in groups if aggregate.is_control(each.first))
    return next((each for each in controls if each.first.scenario == runs.first.scenario), None)
