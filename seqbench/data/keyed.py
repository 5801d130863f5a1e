"""Keyed random streams that are the same on every machine and NumPy version.

NumPy promises stable output for its bit generators but not for `Generator` methods, so everything
here is built from raw 64-bit words.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray


class KeyedRandom:
    """Random numbers that depend only on a key, and are the same on every machine.

    Args:
        *key: Any numbers and strings, such as `seed, "order", stage, epoch`.
    """

    def __init__(self, *key: int | str) -> None:
        digest = hashlib.sha256("/".join(map(str, key)).encode()).digest()
        self._bits = np.random.PCG64(int.from_bytes(digest, "little"))

    def _words(self, shape: tuple[int, ...]) -> NDArray[np.uint64]:
        return self._bits.random_raw(math.prod(shape)).reshape(shape)

    def integers(self, low: int, high: int, *shape: int) -> NDArray[np.int64]:
        """Return an array of this shape with integers from `low` to `high - 1`.

        They are uniform, up to a bias below (high - low) / 2**64.
        """
        return (self._words(shape) % np.uint64(high - low)).astype(np.int64) + low

    def permutations(self, *shape: int) -> NDArray[np.int64]:
        """Return an array of this shape in which every row is a shuffle of 0 … shape[-1] - 1."""
        return np.argsort(self._words(shape), axis=-1, kind="stable").astype(np.int64)

    def seed(self) -> int:
        """Return a seed for another random generator."""
        return int(self.integers(0, 2**31, 1)[0])
