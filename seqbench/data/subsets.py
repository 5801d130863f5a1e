"""Cutting a labelled collection into training, validation and test splits."""

import numpy as np
from numpy.typing import NDArray

from seqbench.data.splits import Data, Split, fingerprinted
from seqbench.data.streams import Stream
from seqbench.errors import InputError

_HELD_OUT = 0.15  # the most that a split which must be carved out takes


def _stratified(labels: NDArray[np.integer], stream: Stream) -> NDArray[np.int64]:
    """A shuffle in which every stretch has about the whole's share of each class."""
    shuffled = stream.permutations(len(labels))
    progress = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[shuffled] == label)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return shuffled[np.argsort(progress, kind="stable")]


def subset(
    given: dict[str, Split], classes: tuple[str, ...], most: dict[str, int], data_seed: int
) -> Data:
    """At most `most[name]` images in each split. Those not given are carved from `train`."""
    orders = {
        name: _stratified(split.labels[:, 0], Stream("subset", data_seed, name))
        for name, split in given.items()
    }
    pool = given["train"]
    chosen = {}
    for name in ("test", "validation", "train"):
        if name in given:
            chosen[name] = given[name].take(orders[name][: most[name]])
        else:
            n = min(most[name], max(1, int(_HELD_OUT * len(pool))))
            chosen[name], orders["train"] = pool.take(orders["train"][:n]), orders["train"][n:]
    if not all(chosen.values()):
        raise InputError(f"{len(pool)} images are too few to split three ways. Add more.")
    return fingerprinted(dict(reversed(chosen.items())), classes)
