"""The built-in families. Each folder has one's options, plans, scores, figures and ids."""

from seqbench.families import mastery, paths, streams
from seqbench.families.mastery.curricula import allocate
from seqbench.families.streams import ShortStream, Stream, StreamOptions, StreamTask, TaskRequest
from seqbench.families.streams.ids import SUITE

__all__ = [
    "FIRST_ID",
    "SUITE",
    "ShortStream",
    "Stream",
    "StreamOptions",
    "StreamTask",
    "TaskRequest",
    "allocate",
    "register_ours",
]

FIRST_ID = "Mastery-Color-Small-v0"
"""The scenario that is used where the caller may leave the id out."""


def register_ours() -> None:
    """Register all the built-in scenario ids."""
    mastery.register_ids()
    paths.register_ids()
    streams.register_ids()
