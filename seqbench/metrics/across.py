"""Statistics across the runs of a group. The unit is the whole run, and none is dropped."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, geometric_mean
from typing import Any

from seqbench.errors import require_known
from seqbench.metrics.intervals import Interval, mean_interval, paired_interval
from seqbench.metrics.scoring import score
from seqbench.records.groups import Group
from seqbench.records.record import Family


@dataclass(frozen=True)
class Measure:
    """A key of the score that is one number, with a better and a worse direction."""

    key: str
    lower_is_better: bool
    form: str = ".3f"
    geometric: bool = False

    @property
    def name(self) -> str:
        return self.key.replace("_", " ").replace("auc", "AUC")

    @property
    def sign(self) -> int:
        """Of a change for the worse."""
        return 1 if self.lower_is_better else -1


_ACCURACY, _LOSS = Measure("average_accuracy", False), Measure("test_loss", True)
_MATRIX = (
    _ACCURACY,
    Measure("learning_accuracy", False),
    Measure("forgetting", True),
    Measure("backward_transfer", False),
    Measure("forward_transfer", False),
)
MEASURES: dict[Family, tuple[Measure, ...]] = {  # the first is the family's headline
    "mastery": (
        Measure("total_trials", True, ",.0f", geometric=True),
        Measure("facilitation", True, ".2f"),
        Measure("facilitation_from_stage_2", True, ".2f"),
        Measure("savings_beyond_floor", True, ".2f"),
        *_MATRIX,
    ),
    "retention": _MATRIX,
    "simultaneous": (
        Measure("trials_per_task", True, ",.0f", geometric=True),
        _ACCURACY,
        _LOSS,
        Measure("test_auc", False),
    ),
    "path": (_LOSS, Measure("test_accuracy", False)),
}


def headline(group: Group) -> Measure:
    return MEASURES[group.first.family][0]


def find_measure(family: Family, key: str) -> Measure:
    known = {measure.key: measure for measure in MEASURES[family]}
    require_known(f"metric of {family} runs:", key, known)
    return known[key]


@lru_cache(1024)
def scores(group: Group) -> list[dict[str, Any]]:
    return [score(record) for record in group.runs.values()]


def values(group: Group, measure: Measure) -> list[float] | None:
    """One for each run, or None if any run lacks it.

    A censored run's trials are fewer than finishing would take, and its accuracy matrix lacks its
    hardest stage. What a simultaneous run reached by its cap is a result like any other.
    """
    if group.censored and (measure.geometric or group.first.family == "mastery"):
        return None
    found = [each[measure.key] for each in scores(group)]
    return None if None in found else found


def estimate(group: Group, measure: Measure, seeds: Collection[int] = ()) -> Interval | None:
    """Over the given seeds, else all. Leaving a censored run's seed out does not give a mean."""
    found = values(group, measure)
    if found is None:
        return None
    chosen = [v for seed, v in zip(group.runs, found, strict=True) if not seeds or seed in seeds]
    return mean_interval(chosen, measure.geometric)


def change(a: Group, b: Group, measure: Measure) -> Interval | None:
    """b / a for trials and b − a for the rest, paired on the seeds that both have."""
    seeds = a.runs.keys() & b.runs.keys()
    if not seeds or a.censored + b.censored > a.only(seeds).censored + b.only(seeds).censored:
        return None
    first, second = (values(group.only(seeds), measure) for group in (a, b))
    if first is None or second is None:
        return None
    return paired_interval(first, second, measure.geometric)


def stages_completed(group: Group) -> float:
    return fmean(each["stages_completed"] for each in scores(group))


def rank_key(group: Group) -> tuple[float, ...]:
    """Lower is better: fewer censored runs, then more stages completed, then the headline."""
    measure = headline(group)
    mean = (geometric_mean if measure.geometric else fmean)(s[measure.key] for s in scores(group))
    stages = stages_completed(group) if group.censored else 0
    return group.censored / len(group.runs), -stages, measure.sign * mean


def controls(group: Group, groups: list[Group]) -> list[Group]:
    """Any agent's `control=scratch` runs on a path's data, first those with most seeds in common.

    The clean stage alone is the same run whatever the path, so any path's control serves.
    """

    def clean_stage(each: Group) -> tuple[object, ...]:
        record = each.first
        rules = (record.settings.get(name) for name in ("epochs", "batch_size"))
        return record.data.fingerprint, "-Paper-" in record.scenario, *rules

    found = [each for each in groups if each.is_scratch and clean_stage(each) == clean_stage(group)]
    return sorted(found, key=lambda each: -len(each.runs.keys() & group.runs.keys()))


def gap(group: Group, groups: list[Group]) -> Interval | None:
    """A path's test loss minus that of its scratch control, paired by seed."""
    own = [each for each in controls(group, groups) if _agent(each) == _agent(group)]
    if not own or group.is_scratch:
        return None
    return change(own[0], group, _LOSS)


def _agent(group: Group) -> tuple[object, ...]:
    agent = group.first.agent
    return agent.name, agent.settings, agent.code


def on_floor(group: Group, fit: str) -> str:
    """How many of the points of a slope's fits sit on the floor."""
    counts = [each["fits"][fit] for each in scores(group)]
    return f"{sum(c['on_floor'] for c in counts)} of {sum(c['points'] for c in counts)}"
