"""Means over runs, with t intervals. With so few runs a bootstrap's would be too narrow."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seqbench.errors import InputError
from seqbench.metrics.matrix import finite_array


class Interval(NamedTuple):
    """A mean and its 95% interval. One value gives no interval."""

    mean: float
    low: float | None
    high: float | None
    n: int

    def within(self, low: float, high: float) -> "Interval":
        """Return the interval cut to the range that the true mean is known to lie in.

        The part that is cut off cannot hold the true mean, so the coverage stays the same.
        """
        if self.low is None or self.high is None:
            return self
        return self._replace(low=max(self.low, low), high=min(self.high, high))


def mean_interval(values: ArrayLike, geometric: bool = False) -> Interval:
    """Return the mean of one value per run, with its 95% t interval.

    With `geometric`, both are computed on the logarithms of the values.
    """
    from scipy.special import stdtrit  # slow to import, and scoring one run needs none

    numbers = finite_array(values, "values", 1)
    if not len(numbers) or (geometric and numbers.min() <= 0):
        raise InputError("Give at least one value, and for a geometric mean all above 0.")
    numbers, back = (np.log(numbers), _exp) if geometric else (numbers, float)
    n, mean = len(numbers), numbers.mean()
    if n == 1:
        return Interval(back(mean), None, None, 1)
    reach = stdtrit(n - 1, 0.975) * numbers.std(ddof=1) / math.sqrt(n)
    return Interval(back(mean), back(mean - reach), back(mean + reach), n)


def paired_interval(a: ArrayLike, b: ArrayLike, geometric: bool = False) -> Interval:
    """Return the mean and interval of b − a, or of b / a if `geometric`, paired by position."""
    first, second = finite_array(a, "a", 1), finite_array(b, "b", 1)
    if len(first) != len(second) or (geometric and (first <= 0).any()):
        raise InputError("a and b must be equally many numbers, and for a ratio positive.")
    return mean_interval(second / first if geometric else second - first, geometric)


def _exp(value: float) -> float:
    return math.exp(min(value, 700))
