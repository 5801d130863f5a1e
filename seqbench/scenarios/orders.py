"""The order in which a seed meets its tasks."""

from itertools import permutations

from seqbench.data.streams import Stream
from seqbench.features import DIMENSIONS, PER_DIMENSION

_FIRST_ROW = (0, 1, 9, 2, 8, 3, 7, 4, 6, 5)  # of a Williams square


def task_order(dimension: str, seed: int) -> tuple[int, ...]:
    """Ten task ids. Each ten seeds put every feature of a dimension at every position once."""
    if dimension == "Mixed":
        cycle = list(permutations(DIMENSIONS))[seed % 6]
        return tuple(task_order(cycle[p % 3], seed)[p] for p in range(PER_DIMENSION))
    square, row = divmod(seed, PER_DIMENSION)
    features = Stream("square", dimension, square).permutations(PER_DIMENSION)
    first = PER_DIMENSION * DIMENSIONS.index(dimension)
    return tuple(first + int(features[(symbol + row) % PER_DIMENSION]) for symbol in _FIRST_ROW)
