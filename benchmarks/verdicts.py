"""The rule that turns runs into a verdict. It was fixed before the runs that it judges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval, mean_interval
from seqbench.records.groups import Group

LEAST_RUNS = 3

Score = dict[str, Any]


@dataclass(frozen=True)
class Expected:
    """Where a claim puts a statistic: between two bounds, or outside them.

    An interval inside `negligible` is no effect, on whichever side of a bound it lies.
    """

    low: float = -math.inf
    high: float = math.inf
    outside: bool = False
    negligible: tuple[float, float] | None = None

    def verdict(self, low: float, high: float) -> str:
        if self.negligible and self.negligible[0] < low and high < self.negligible[1]:
            return "no effect"
        within, beyond = self.low < low and high < self.high, high < self.low or low > self.high
        if not (within or beyond):
            return "inconclusive"
        return "holds" if within != self.outside else "reversed"

    def __str__(self) -> str:
        if math.isinf(self.low) or math.isinf(self.high):
            return f"below {self.high:g}" if math.isinf(self.low) else f"above {self.low:g}"
        return f"{'outside' if self.outside else 'within'} {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Statistic:
    """A number for each run, or for each seed's runs of several conditions.

    Args:
        pools: lists of conditions, which are named as `str(group)`. `value` gets one score of each
            condition in a list, all of one seed. The values of several lists are pooled.
        expected: None for a figure that is reported and decides nothing.
        decides: if not, it gets a verdict of its own, and the claim's does not depend on it.
        at_cap_too: `value` is sound for a censored run as well.
        bounds: the range that `value` can take, to which its interval is cut.
    """

    name: str
    pools: list[list[str]]
    value: Callable[..., float | None]
    seeds: int
    expected: Expected | None = None
    geometric: bool = False
    at_cap_too: bool = False
    decides: bool = True
    bounds: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Finding:
    statistic: Statistic
    interval: Interval | None
    n: int
    undefined: int  # of the n, as where a run is censored
    idle: tuple[str, ...] = ()  # the methods that did nothing in any run

    @property
    def planned(self) -> int:
        return self.statistic.seeds * len(self.statistic.pools)

    @property
    def verdict(self) -> str | None:
        expected, interval = self.statistic.expected, self.interval
        if expected is None:
            return None
        if self.n < LEAST_RUNS:
            return "not run"
        if interval is None or interval.low is None or interval.high is None:
            return "inconclusive"
        return expected.verdict(interval.low, interval.high)


def find(statistic: Statistic, groups: dict[str, Group]) -> Finding:
    values = []
    for conditions in statistic.pools:
        by_seed = [
            {score["seed"]: score for score in aggregate.scores(groups[name])}
            if name in groups
            else {}
            for name in conditions
        ]
        for seed in range(statistic.seeds):
            if all(seed in each for each in by_seed):
                scores = [each[seed] for each in by_seed]
                usable = statistic.at_cap_too or all(s["status"] == "complete" for s in scores)
                values.append(statistic.value(*scores) if usable else None)
    known = [value for value in values if value is not None and math.isfinite(value)]
    whole = known and len(known) == len(values)
    interval = (
        mean_interval(known, statistic.geometric).within(*statistic.bounds) if whole else None
    )
    compared = [groups[name] for pool in statistic.pools for name in pool if name in groups]
    idle = tuple(sorted({method for group in compared for method in group.idle}))
    return Finding(statistic, interval, len(values), len(values) - len(known), idle)


def overall(findings: list[Finding]) -> str:
    """A claim holds, or has no effect, if all its statistics say so. It is reversed if any is."""
    deciding = [each for each in findings if each.verdict and each.statistic.decides]
    verdicts = {finding.verdict for finding in deciding}
    if "not run" in verdicts:
        return "not run" if verdicts == {"not run"} else "partly run"
    verdict = "reversed" if "reversed" in verdicts else "inconclusive"
    verdict = min(map(str, verdicts)) if len(verdicts) == 1 else verdict
    return verdict + " so far" * any(finding.n < finding.planned for finding in deciding)


def settling(findings: list[Finding]) -> Finding:
    """The first statistic that has the claim's verdict, or else the first of all."""
    verdict = overall(findings).removesuffix(" so far")
    alike = (each for each in findings if each.verdict == verdict and each.statistic.decides)
    return next(alike, findings[0])
