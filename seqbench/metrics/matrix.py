"""Metrics of an accuracy matrix.

R[i][j] is the test accuracy on task j after stage i, with columns in the run's order. With T rows,
only the first T columns count. Entries above the diagonal may be None, as in a stream that does not
test a task before it is trained. A metric that is undefined is None.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqbench.errors import InputError
from seqbench.records.record import Record

Matrix = ArrayLike | Sequence[Sequence[float | None]]

_LARGEST = 1e150  # its square is finite


def finite_array(
    values: Any, name: str, ndim: int, is_triangle: bool = False
) -> NDArray[np.float64]:
    """Return the values as an array, or raise `InputError` if one is not a finite number.

    With `is_triangle`, values above the diagonal may be missing, and become NaN.
    """
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.shape == (0,):
        return array.reshape((0,) * ndim)
    is_valid = np.abs(array) < _LARGEST
    if is_triangle and array.ndim == ndim:
        is_valid |= np.triu(np.isnan(array), 1)
    if array.ndim != ndim or not is_valid.all():
        form = "a list" if ndim == 1 else "rows of equal length"
        raise InputError(f"{name} must be {form} of finite numbers.")
    return array


def _square(R: Matrix) -> NDArray[np.float64]:
    matrix = finite_array(R, "R", 2, is_triangle=True)
    stages, tasks = matrix.shape
    if tasks < stages:
        raise InputError(f"R has {stages} stages but {tasks} tasks. Give a column for each stage.")
    return matrix[:, :stages]


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if values.size and not np.isnan(values).any() else None


def average_accuracy(R: Matrix) -> float | None:
    """Return the mean accuracy on all tasks after the last stage."""
    return _mean(_square(R)[-1:])


def average_incremental_accuracy(R: Matrix) -> float | None:
    """Return the mean over the stages of the mean accuracy on the tasks trained so far."""
    return _mean(np.array([row[: i + 1].mean() for i, row in enumerate(_square(R))]))


def learning_accuracy(R: Matrix) -> float | None:
    """Return the mean accuracy on each task just after it was trained."""
    return _mean(_square(R).diagonal())


def backward_transfer(R: Matrix) -> float | None:
    """Return the mean over j < T of R[T][j] − R[j][j]."""
    matrix = _square(R)
    return _mean(matrix[-1:, :-1] - matrix.diagonal()[:-1])


def forward_transfer(R: Matrix, b: ArrayLike) -> float | None:
    """Return the mean over j > 1 of R[j−1][j] − b[j], where b is the accuracy before training."""
    matrix, before = _square(R), finite_array(b, "b", 1)
    if len(before) < len(matrix):
        raise InputError(f"b has {len(before)} values. Give one for each of {len(matrix)} tasks.")
    return _mean(matrix.diagonal(1) - before[1 : len(matrix)])


def forgetting(R: Matrix) -> float | None:
    """Return the mean over j < T of (the best R[i][j] for j ≤ i < T) − R[T][j]."""
    matrix = _square(R)
    drops = [matrix[j:-1, j].max() - matrix[-1, j] for j in range(len(matrix) - 1)]
    return _mean(np.array(drops))


def matrix_scores(record: Record) -> dict[str, float | None]:
    """Return the metrics of a run whose every test has a column for each stage."""
    assert record.observations.before
    R, before = [test.accuracy for test in record.tests], record.observations.before.accuracy
    return {
        "average_accuracy": average_accuracy(R),
        "learning_accuracy": learning_accuracy(R),
        "backward_transfer": backward_transfer(R),
        "forward_transfer": forward_transfer(R, before),
        "forgetting": forgetting(R),
    }
