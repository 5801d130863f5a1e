"""The counterparts of a run's test scores on the validation split."""

from seqbench.family import Measure
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval, mean_interval
from seqbench.metrics.measures import measure_range
from seqbench.records.groups import Group


def validation_key(key: str) -> str:
    """validation_loss for test_loss, and validation_average_accuracy for average_accuracy."""
    words = ["validation" if word == "test" else word for word in key.split("_")]
    return "_".join(words if "validation" in words else ["validation", *words])


def validation_estimate(group: Group, measure: Measure) -> Interval | None:
    """Censoring leaves it undefined wherever it leaves the test's mean so."""
    if group.censored and not measure.at_cap_too:
        return None
    family = aggregate.family(group)
    found = [family.validation(record).get(measure.key) for record in group.runs.values()]
    known = [value for value in found if value is not None]
    if len(known) < len(found):
        return None
    return mean_interval(known, measure.geometric).within(*measure_range(measure, known))
