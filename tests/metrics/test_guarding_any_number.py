"""Any number of a score can be guarded against regression."""

import json

import pytest

import seqbench
from seqbench import InputError, assert_no_regression
from tests.tiny import SPLIT, Means, tiny


@pytest.fixture(scope="module")
def pair():
    """Two runs. The second has a higher loss and diagnostics, and has forgotten its first task."""

    class Diagnosed(Means):
        def diagnostics(self, images):
            return {"dead_share": 0.1, "effective_rank": 5, "weight_norm": 2, "layer1.gain": 1}

    before = seqbench.run(tiny(SPLIT), Diagnosed)
    last = before.observations.stages[-1]
    last.test.correct[0] = last.test.sizes[0]
    after = before.model_copy(deep=True)
    seen = after.observations
    seen.online.loss[0] += 0.5 * sum(seen.online.trials)
    seen.stages[-1].test.correct[0] = 0
    seen.stages[-1].diagnostics = {key: value + 0.5 for key, value in last.diagnostics.items()}
    return before, after


def fails(reference, candidate, metric, tolerance=0.0):
    try:
        assert_no_regression(reference, candidate, tolerance, metric)
    except AssertionError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("metric", "amount"),
    [
        ("online_loss", 0.5),
        ("dead_share", 0.5),
        ("diagnostics.dead_share", 0.5),
        ("diagnostics[-1].dead_share", 0.5),
        ("accuracy_matrix[-1][0]", 1),
        ("accuracy_matrix.4.0", 1),
        ("backward_transfer", 0.25),
        ("lower:weight_norm", 0.5),
        ("lower:effective_rank", 0.5),
    ],
)
def test_only_a_change_for_the_worse_beyond_the_tolerance_fails(pair, metric, amount):
    assert f"worse by {amount} " in fails(*pair, metric, amount - 0.01)
    assert not fails(*pair, metric, amount)
    assert not fails(*pair[::-1], metric)


def test_a_higher_rank_is_no_regression_and_an_earlier_stage_can_be_named(pair):
    assert not fails(*pair, "effective_rank") and fails(*pair[::-1], "effective_rank")
    assert not fails(*pair, "diagnostics[0].dead_share")


@pytest.mark.parametrize("metric", ["weight_norm", "layer1.gain", "diagnostics[4].layer1.gain"])
def test_a_number_without_a_better_direction_may_not_move_either_way(pair, metric):
    assert "risen by 0.5" in fails(*pair, metric) and "fallen by 0.5" in fails(*pair[::-1], metric)
    assert not fails(*pair, metric, 0.5)


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("dead_shares", "Did you mean 'dead_share'"),
        ("accuracy_matrix", "not a single number"),
        ("status", "not a single number"),
        ("accuracy_matrix[9][0]", "Unknown metric"),
        ("accuracy_matrix[0][4]", "undefined"),
        ("", "Unknown metric"),
    ],
)
def test_what_is_no_number_is_refused(pair, metric, cause):
    with pytest.raises(InputError, match=cause):
        assert_no_regression(*pair, metrics=metric)


def test_a_diagnostic_that_the_candidate_lost_does_not_pass(pair):
    candidate = pair[0].model_copy(deep=True)
    candidate.observations.stages[-1].diagnostics = None
    with pytest.raises(InputError, match="undefined"):
        assert_no_regression(pair[0], candidate, metrics="dead_share")


def test_the_command_shows_and_guards_the_number(pair, cli, tmp_path):
    for name, record in zip("ab", pair, strict=True):
        record.save(tmp_path / name)
    status, shown, messages = cli("compare", "a", "b", "--metric", "dead_share")
    assert status == 1 and "dead share is worse by 0.5" in messages and "dead share" in shown
    assert cli("compare", "b", "a", "--metric", "dead_share")[0] == 0
    [described] = json.loads(cli("compare", "a", "b", "--metric", "dead_share", "--json")[1])
    assert described["metrics"]["dead_share"]["difference"]["mean"] == pytest.approx(0.5)
