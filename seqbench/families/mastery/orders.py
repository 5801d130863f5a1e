"""The order of the tasks for each seed, and reading an order that the user gives by name."""

import re
from collections.abc import Sequence
from itertools import permutations

from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes.features import DIMENSIONS, FEATURES, PER_DIMENSION
from seqbench.errors import InputError, unknown


def williams_row(n: int, name: str, seed: int) -> tuple[int, ...]:
    """Return an order of 0 … n - 1, as a row of a Williams Latin square.

    Seeds 0 to n - 1, and each further block of n seeds, put every task at every position once.
    """
    square, row = divmod(seed, n)
    tasks = KeyedRandom("square", name, square).permutations(n)
    first_row = ((k + 1) // 2 if k % 2 else -k // 2 for k in range(n))  # 0, 1, -1, 2, -2, …
    return tuple(int(tasks[(symbol + row) % n]) for symbol in first_row)


def task_order(dimension: str, seed: int) -> tuple[int, ...]:
    """Return the ten task ids of a dimension of the scenes, in the seed's order."""
    if dimension == "Mixed":
        cycle = list(permutations(DIMENSIONS))[seed % 6]
        return tuple(task_order(cycle[p % 3], seed)[p] for p in range(PER_DIMENSION))
    first = PER_DIMENSION * DIMENSIONS.index(dimension)
    return tuple(first + task for task in williams_row(PER_DIMENSION, dimension, seed))


def scene_order(dimension: str, chosen: Sequence[str] | None, seed: int) -> tuple[int, ...]:
    """Return the task ids of the `chosen` names, or the seed's order if none are chosen."""
    return task_ids(chosen, FEATURES) if chosen else task_order(dimension, seed)


def task_ids(chosen: Sequence[str], names: Sequence[str]) -> tuple[int, ...]:
    """Return the ids of the chosen names. Case is ignored, and "-" or "_" may replace a space."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name).casefold()

    ids = []
    for name in chosen:
        alike = [task for task, known in enumerate(names) if plain(known) == plain(name)]
        if name not in names and len(alike) != 1:
            raise unknown("task", name, names)
        ids.append(names.index(name) if name in names else alike[0])
        if ids[-1] in ids[:-1]:
            raise InputError(f"The order has {names[ids[-1]]} twice. Keep one.")
    return tuple(ids)
