import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from seqbench import InputError, metrics

R = [[0.80, 0.60, 0.50], [0.90, 0.85, 0.70], [0.60, 0.88, 0.95]]
B = [0.50, 0.45, 0.55]
STEPS = np.arange(31)


def all_five(R, b):
    simple = (metrics.average_accuracy, metrics.learning_accuracy, metrics.backward_transfer)
    return [
        *(metric(R) for metric in simple),
        metrics.forward_transfer(R, b),
        metrics.forgetting(R),
    ]


@pytest.mark.parametrize("matrix", [R, np.array(R), [[*row, 0.1] for row in R]])
def test_the_worked_example(matrix):
    assert all_five(matrix, B) == pytest.approx([0.81, 0.86667, -0.085, 0.15, 0.135], abs=1e-5)


def test_what_is_undefined_is_none():
    assert all_five(R[:1], B) == [0.8, 0.8, None, None, None]
    assert all_five([], B) == [None] * 5


def test_forgetting_counts_every_task_and_no_score_from_before_it_was_trained():
    assert metrics.forgetting([[1, 1, 1], [1, 0.6, 1], [1, 0.4, 1]]) == pytest.approx(0.1)


@given(st.integers(2, 8), st.integers(0, 1000))
def test_forgetting_is_at_least_the_lost_transfer(n, seed):
    matrix = np.random.default_rng(seed).random((n, n))
    assert metrics.forgetting(matrix) >= -metrics.backward_transfer(matrix) - 1e-12


@pytest.mark.parametrize("bad", [[[1, 2], [3]], [0.5, 0.5], [[np.nan]], [[0.5], [0.5]], "text"])
def test_a_bad_matrix_is_refused(bad):
    with pytest.raises(InputError, match="R "):
        metrics.average_accuracy(bad)


def test_slopes():
    assert metrics.log_log_slope([1, 2, 4], [1000, 250, 62.5]) == pytest.approx(-2)
    published = [112.5, 243.2, 54.0, 22.2, 12.6, 7.6, 6.4, 4.7, 3.9, 3.3]
    expected = np.polyfit(np.log(range(1, 11)), np.log(published), 1)[0]
    assert metrics.log_log_slope(range(1, 11), published) == pytest.approx(expected)
    assert metrics.log_log_slope([3, 3], [1, 2]) is None


@given(st.floats(0.005, 3), st.floats(0.3, 1))
def test_the_fit_recovers_a_known_rate(rate, alpha):
    curve = 0.5 + 0.5 * alpha * np.exp(-rate * STEPS)
    assert metrics.forgetting_rate(curve) == pytest.approx(rate, rel=1e-3)


def test_the_fit_of_a_noisy_curve_is_scipys():
    def model(t, alpha, rate):
        return 0.5 + 0.5 * alpha * np.exp(-rate * t)

    curve = model(STEPS, 0.9, 0.23) + np.random.default_rng(0).normal(0, 0.015, 31)
    expected = curve_fit(model, STEPS, curve)[0][1]
    assert metrics.forgetting_rate(curve) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("curve", "rate"),
    [([0.97] * 31, 0), (np.linspace(0.8, 0.9, 31), 0), ([0.5] * 31, None), ([0.4] * 31, None),
     ([1.0], None), ([], None), ([1.0] + [0.5] * 30, 7)],
)  # fmt: skip
def test_flat_and_odd_curves(curve, rate):
    assert metrics.forgetting_rate(curve) == rate
