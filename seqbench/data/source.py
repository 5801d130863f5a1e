"""Where a scenario's images and tasks come from, apart from any protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from seqbench.data.splits import Data, DataFacts
from seqbench.options import Options


@dataclass(frozen=True)
class Source:
    """A data set, as a function that returns `Data` for a scenario's options.

    Args:
        load: The function. It should respect `options.sizes` and `options.data_seed`, on which
            `seqbench verify --fresh` relies.
        options: A subclass of `Options` with any further options that `load` reads.
        kind: "generated" data needs no files. "public" data is the same for everyone, but its files
            must be found. "own" data differs between users, and so has no leaderboard.
        describe: An optional function that returns the data's fingerprint, sizes and names without
            loading it.
        pinned: An optional function that returns blank images with the fingerprint and the class
            counts that the options are known to give, or None. The leaderboard then checks records
            without the real files.
    """

    load: Callable[[Any], Data]
    options: type[Options] = Options
    kind: Literal["generated", "public", "own"] = "generated"
    describe: Callable[[Any], DataFacts] | None = None
    pinned: Callable[[Any], Data | None] | None = None
