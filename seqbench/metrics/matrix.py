"""Metrics of an accuracy matrix.

R[i][j] is the test accuracy on task j after stage i, with columns in the run's order. With T rows,
only the first T columns count. What is undefined is None.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqbench.errors import InputError
from seqbench.records.record import Record

_LARGEST = 1e150  # its square is finite


def finite_array(values: ArrayLike, name: str, ndim: int) -> NDArray[np.float64]:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.shape == (0,):
        return array.reshape((0,) * ndim)
    if array.ndim != ndim or not (np.abs(array) < _LARGEST).all():
        form = "a list" if ndim == 1 else "rows of equal length"
        raise InputError(f"{name} must be {form} of finite numbers.")
    return array


def _square(R: ArrayLike) -> NDArray[np.float64]:
    matrix = finite_array(R, "R", 2)
    stages, tasks = matrix.shape
    if tasks < stages:
        raise InputError(f"R has {stages} stages but {tasks} tasks. Give a column for each stage.")
    return matrix[:, :stages]


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if values.size else None


def average_accuracy(R: ArrayLike) -> float | None:
    """The mean of the last row."""
    return _mean(_square(R)[-1:])


def learning_accuracy(R: ArrayLike) -> float | None:
    """The mean of the diagonal."""
    return _mean(_square(R).diagonal())


def backward_transfer(R: ArrayLike) -> float | None:
    """The mean over j < T of R[T][j] − R[j][j]."""
    matrix = _square(R)
    return _mean(matrix[-1:, :-1] - matrix.diagonal()[:-1])


def forward_transfer(R: ArrayLike, b: ArrayLike) -> float | None:
    """The mean over j > 1 of R[j−1][j] − b[j], where b is the accuracy before any training."""
    matrix, before = _square(R), finite_array(b, "b", 1)
    if len(before) < len(matrix):
        raise InputError(f"b has {len(before)} values. Give one for each of {len(matrix)} tasks.")
    return _mean(matrix.diagonal(1) - before[1 : len(matrix)])


def forgetting(R: ArrayLike) -> float | None:
    """The mean over j < T of (the best R[i][j] for j ≤ i < T) − R[T][j]."""
    matrix = _square(R)
    drops = [matrix[j:-1, j].max() - matrix[-1, j] for j in range(len(matrix) - 1)]
    return _mean(np.array(drops))


def matrix_scores(record: Record) -> dict[str, float | None]:
    """For a run whose tests have a column for each stage."""
    assert record.observations.before
    R, before = [test.accuracy for test in record.tests], record.observations.before.accuracy
    return {
        "average_accuracy": average_accuracy(R),
        "learning_accuracy": learning_accuracy(R),
        "backward_transfer": backward_transfer(R),
        "forward_transfer": forward_transfer(R, before),
        "forgetting": forgetting(R),
    }
