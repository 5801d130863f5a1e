"""Which tasks of `Recurring` come back, and how first visits, returns and savings are scored."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqbench
from seqbench.families.streams.recurring import first_visits
from seqbench.records.groups import grouped
from seqbench.reports import report
from tests.tiny import RECURRING, Means, tiny


@given(st.integers(0, 999), st.integers(4, 200), st.floats(0, 1))
def test_a_return_goes_to_an_earlier_task_but_not_to_the_last(seed, n, share):
    visits = first_visits(seed, n, share)
    assert visits[:3] == (1, 2, 3) and visits == first_visits(seed, n + 5, share)[:n]
    assert all(first <= k and visits[first - 1] == first for k, first in enumerate(visits, 1))
    assert all(a != b for a, b in pairwise(visits))


def test_the_share_of_new_tasks_and_the_spread_of_returns():
    assert len(set(first_visits(0, 20_000, 0.15))) / 20_000 == pytest.approx(0.15, abs=0.01)
    assert np.bincount(first_visits(0, 9_000, 0))[1:] / 9_000 == pytest.approx(
        [1 / 3] * 3, abs=0.02
    )


def test_a_return_has_new_images_of_the_same_patterns_with_the_same_labels():
    scenario = tiny(RECURRING, tasks=4, new_share=0, control="announced")
    plan, first = scenario.plan(5), first_visits(5, 4, 0)[3]
    tasks = {number: plan.task(number, "train") for number in (1, 2, 3, 4)}
    tiles = {number: task.transform.args[0] for number, task in tasks.items()}
    assert [tiles[4].equal(tiles[k]) for k in (1, 2, 3)] == [k == first for k in (1, 2, 3)]
    assert all(np.array_equal(task.draws[:, 1], task.labels) for task in tasks.values())
    assert (tasks[4].draws[:, -1] != tasks[first].draws[:, -1]).mean() > 0.9  # their offsets


@pytest.fixture
def worked(monkeypatch):
    """A record of ten tasks whose later half has 0, 1, 1, 3 and 0 earlier visits."""
    record = seqbench.run(tiny(RECURRING, tasks=10, trials=20, vary=0), Means)
    visits = (1, 2, 3, 1, 1, 6, 2, 3, 1, 10)
    monkeypatch.setattr("seqbench.families.streams.recurring.first_visits", lambda *_: visits)
    record.observations.online.correct[:] = [0, 0, 0, 20, 20, 8, 12, 14, 19, 10]
    return record


def test_the_scores_against_a_worked_example(worked):
    score = seqbench.score(worked)
    assert score["earlier_visits_by_task"] == [0, 0, 0, 1, 2, 0, 1, 1, 3, 0]
    assert score["first_visit_accuracy"] == pytest.approx(18 / 40)
    assert score["return_accuracy"] == pytest.approx(45 / 60)
    assert score["accuracy_savings"] == pytest.approx(0.3)
    assert score["accuracy_by_earlier_visits"] == pytest.approx([0.45, 0.65, None, 0.95])
    assert score["savings_by_earlier_visits"] == pytest.approx([0, 0.2, None, 0.5])


def test_the_figures_show_the_scores(worked):
    accuracy, savings = report.plots(grouped([worked]))[1].draw().axes[:2]
    alone = seqbench.make(RECURRING).family.run_figure(worked).axes[1]
    expected = np.array([0.45, 0.65, np.nan, 0.95])
    for axes, values in (
        (accuracy, expected),
        (savings, expected - 0.45),
        (alone, expected - 0.45),
    ):
        assert axes.lines[0].get_ydata()[:4] == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(("share", "undefined"), [(0, "first_visit"), (1, "return")])
def test_savings_need_both_first_visits_and_returns(share, undefined):
    record = seqbench.run(tiny(RECURRING, tasks=8, new_share=share), Means)
    score = seqbench.score(record)
    assert score[f"{undefined}_accuracy"] is score["accuracy_savings"] is None
    assert all(plot.draw() for plot in report.plots(grouped([record])))
