"""Comparing two sets of runs seed by seed, and judging whether the second is a regression."""

import sys
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

from seqbench.errors import InputError
from seqbench.family import Measure
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.metrics.scoring import absence
from seqbench.notices import log
from seqbench.records.groups import Group, Runs, grouped, load_all

Pair = tuple[Group, Group]
_ROUNDING = 1e-12


def compare(a: Runs, b: Runs) -> list[dict[str, Any]]:
    """For each group of runs that both sides have, every metric's means and paired change.

    A side is a record, a pack, a folder with runs below it, or a list of those. docs/studies.md
    has the keys of the result.
    """
    return [describe(*pair) for pair in pairs(a, b, whole=False)]


def assert_no_regression(
    reference: Runs,
    candidate: Runs,
    tolerance: float = 0.0,
    metrics: str | Iterable[str] = (),
) -> None:
    """Raise `AssertionError` if the candidate's runs are worse than the reference's.

    Args:
        tolerance: how much worse the paired mean may be: as a share for trials (0.1 allows 10%
            more), in the metric's own unit for the rest.
        metrics: keys of the score. By default, the family's headline.

    More censoring is a regression. The candidate must have every run of the reference.
    """
    __tracebackhide__ = True
    if found := regressions(pairs(reference, candidate, whole=True), tolerance, metrics):
        raise AssertionError("\n".join(found))


def pairs(a: Runs, b: Runs, whole: bool) -> list[Pair]:
    """With `whole`, b must have a counterpart of every run of a, under the same rules."""
    left, right = grouped(load_all(a)), grouped(load_all(b))
    for group in (*left, *right):
        if notice := absence(group.first):
            raise InputError(notice)
    matched = []
    for group in left:
        other = _counterpart(group, left, right, whole)
        lacking = sorted(group.runs.keys() - (other.runs.keys() if other else set()))
        if lacking:
            what = f"{group}, seeds {', '.join(map(str, lacking))}"
            if whole:
                raise InputError(
                    f"The second side has no counterpart of {what}. Run these, with the same "
                    "scenario, options and data."
                )
            log.warning("Only on the first side: %s.", what)
        if other and group.runs.keys() & other.runs.keys():
            matched.append((group, other))
            if group.first.scenario != other.first.scenario:
                log.warning("%s and %s are different scenarios.", group.scenario, other.scenario)
    if not matched:
        raise InputError(
            "The two sides have no scenario and seed in common. Give the folders of one agent on "
            "each side, run on the same seeds."
        )
    for group in right:
        paired = {seed for own, other in matched if other is group for seed in own.runs}
        if extra := sorted(group.runs.keys() - paired):
            log.warning("Only on the second side: %s, seeds %s.", group, ", ".join(map(str, extra)))
    return matched


def _counterpart(group: Group, left: list[Group], right: list[Group], whole: bool) -> Group | None:
    def rules(each: Group) -> object:
        return each.first.scenario, each.first.options, each.first.data.fingerprint

    keys: list[Callable[[Group], object]] = [lambda each: (rules(each), each.agent), rules]
    for key in keys if whole else [*keys, lambda each: each.first.family]:
        own, other = ([g for g in side if key(g) == key(group)] for side in (left, right))
        if len(own) == len(other) == 1:
            return other[0]
    return None


def describe(a: Group, b: Group) -> dict[str, Any]:
    def plain(interval: Interval | None) -> dict[str, Any] | None:
        return interval._asdict() if interval else None

    seeds = sorted(a.runs.keys() & b.runs.keys())
    sides = {"a": a, "b": b}
    metrics = {}
    for measure in aggregate.family(a).measures:
        means = {
            name: plain(aggregate.estimate(side, measure, seeds)) for name, side in sides.items()
        }
        kind = "ratio" if measure.geometric else "difference"
        metrics[measure.key] = means | {kind: plain(aggregate.change(a, b, measure))}
    described = {
        name: {
            "scenario": side.scenario,
            "agent": side.agent,
            "runs": len(side.runs),
            "network": side.network,
            "censored": side.censored,
            "stages_completed": aggregate.stages_completed(side),
        }
        for name, side in sides.items()
    }
    return {"family": a.first.family, "seeds": seeds, **described, "metrics": metrics}


def regressions(matched: list[Pair], tolerance: float, metrics: str | Iterable[str]) -> list[str]:
    """A line for each way in which a pair's second group is worse."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance <= sys.float_info.max:
        raise InputError(f"The tolerance must be a number from 0 up, not {tolerance!r}.")
    many = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    keys: list[Any] = list(metrics) if many else [metrics]
    found = []
    for a, b in matched:
        measures = [aggregate.find_measure(a, key) for key in keys]
        faults = _faults(a, b, measures or [aggregate.headline(a)], tolerance)
        found += [f"{b}: {fault}" for fault in faults]
    return found


def _faults(a: Group, b: Group, measures: list[Measure], tolerance: float) -> list[str]:
    if b.censored > a.censored:
        return [f"{b.censored} runs are censored, against {a.censored}"]
    b = b.only(a.runs)
    before, after = aggregate.stages_completed(a), aggregate.stages_completed(b)
    if b.censored == a.censored and after < before:
        return [f"{after:.3g} stages are completed on average, against {before:.3g}"]
    # The censoring is no worse, so it must not hide a loss on the other seeds.
    seeds = [s for s in a.runs if a.runs[s].status == b.runs[s].status == "complete"]
    faults = []
    for measure in measures:
        change = aggregate.change(a, b, measure)
        if change is None and seeds:
            change = aggregate.change(a.only(seeds), b.only(seeds), measure)
        if change is None and b.censored < a.censored:
            continue
        if change is None:
            raise InputError(
                f"{measure.key} is undefined for {a}, so it cannot be guarded. Choose another "
                "metric, or runs that complete more stages."
            )
        worse = measure.sign * (change.mean - measure.geometric)
        if worse > tolerance + _ROUNDING:
            amount = f"{worse:.2%}" if measure.geometric else f"{worse:.4g}"
            faults.append(
                f"{measure.name} is worse by {amount} over {change.n} seeds, beyond the "
                f"tolerance of {tolerance:g}"
            )
    return faults
