"""An interval never reaches beyond what its measure can be."""

import math
from statistics import stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import seqbench
from seqbench.family import Measure
from seqbench.metrics import mean_interval
from seqbench.metrics.measures import measure_range
from seqbench.metrics.validation import validation_estimate
from seqbench.records.groups import grouped
from tests.tiny import PATH, oracle, tiny


def runs(*errors):
    """Seed s answers the first errors[s] images of each split wrongly."""
    scenario, records = tiny(PATH, control="scratch", epochs=1), []
    for seed, n in enumerate(errors):
        records.append(seqbench.run(scenario, oracle(scenario, lambda *_, n=n: n), seed))
        records[-1].agent.sources = None
    return records


def test_means_and_differences_stay_in_range():
    good, poor = runs(0, 0, 21), runs(70, 70, 49)
    found = seqbench.compare(poor, good)[0]["metrics"]["test_accuracy"]
    # Accuracies of 1, 1 and 0.7 have a standard error of 0.1, and t is 4.3027.
    assert [*found["b"].values()] == pytest.approx([0.9, 0.46973, 1, 3], abs=1e-4)
    assert [*found["a"].values()] == pytest.approx([0.1, 0, 0.53027, 3], abs=1e-4)
    assert [*found["difference"].values()] == pytest.approx([0.8, -0.06053, 1, 3], abs=1e-4)
    assert validation_estimate(grouped(good)[0], Measure("test_accuracy", False)).high == 1


def test_a_loss_is_never_below_zero_but_a_change_in_it_may_be():
    one, other = runs(0, 0), runs(0, 70)
    found = seqbench.compare(one, other)[0]["metrics"]["test_loss"]
    assert found["b"]["low"] == 0 > found["difference"]["low"]


@given(st.lists(st.floats(0, 1), min_size=2, max_size=10))
def test_only_what_lies_outside_the_range_is_cut_off(values):
    interval = mean_interval(values).within(*measure_range(Measure("test_auc", False), values))
    reach = stats.t.ppf(0.975, len(values) - 1) * stdev(values) / math.sqrt(len(values))
    expected = max(0, interval.mean - reach), min(1, interval.mean + reach)
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("key", "values"), [("accuracy", [0.5, 97]), ("accuracy_gain", [0.1])])
def test_another_kind_of_measure_has_no_range(key, values):
    assert measure_range(Measure(key, False), values) == (-math.inf, math.inf)
