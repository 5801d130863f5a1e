"""Where a scenario's images and tasks come from, apart from any protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from seqbench.data.splits import Data, DataFacts
from seqbench.options import Options


@dataclass(frozen=True)
class Source:
    """A function of the scenario's options that gives its `Data`.

    Args:
        load: it should respect `sizes` and `data_seed`, which `verify --fresh` relies on.
        options: those that it reads beside the usual ones.
        kind: "generated" data need no files. "public" data are the same for everyone, but must be
            found. "own" data differ between users, and so have no board.
        describe: the facts of the data, where they can be had without making it.
        pinned: blank images with the fingerprint and the class counts that these options are
            known to give, or None. The leaderboard checks records against them.
    """

    load: Callable[[Any], Data]
    options: type[Options] = Options
    kind: Literal["generated", "public", "own"] = "generated"
    describe: Callable[[Any], DataFacts] | None = None
    pinned: Callable[[Any], Data | None] | None = None
