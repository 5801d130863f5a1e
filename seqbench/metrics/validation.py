"""The counterparts of a run's test scores on the validation split."""

from seqbench.family import Measure
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval, mean_interval
from seqbench.metrics.measures import measure_range
from seqbench.records.groups import Group


def validation_key(key: str) -> str:
    """Return the name of a score's validation counterpart, such as validation_loss."""
    words = ["validation" if word == "test" else word for word in key.split("_")]
    return "_".join(words if "validation" in words else ["validation", *words])


def validation_estimate(group: Group, measure: Measure) -> Interval | None:
    """Return the measure's mean on the validation split, or None if the test has no mean."""
    if group.censored and not measure.at_cap_too:
        return None
    family = aggregate.family(group)
    found = [family.validation(record).get(measure.key) for record in group.runs.values()]
    known = [value for value in found if value is not None]
    if len(known) < len(found):
        return None
    return mean_interval(known, measure.geometric).within(*measure_range(measure, known))
