"""The members of a `Family` that only the leaderboard uses."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from seqbench.family import Measure, Scores


class BoardRules:
    """What a family's leaderboards permit, and which metrics they show. `Family` inherits this."""

    open_track: ClassVar[Mapping[str, Any] | None] = None
    """The scenario options that an entry on the open track may set."""
    permits_memory: bool = True
    """Whether the standard track lets an agent store examples or labels."""
    beside: ClassVar[tuple[str, ...]] = ()
    """The keys of the measures that a board shows beside the main metric."""
    gain: ClassVar[Measure | None] = None
    """A second metric by which a board compares an entry with training from scratch.

    It does not affect the rank, which depends on the main metric alone.
    """

    def short_control(self, defaults: Any) -> Mapping[str, Any]:
        """Return options that shorten the control without changing its expected main metric.

        An entry's own control may have them. `defaults` holds the default options of the id.
        """
        return {}

    def accuracy_before(self, scores: Scores) -> float | None:
        """Return the accuracy before any training, which reveals a pretrained agent."""
        return fmean(scores["accuracy_before"])
