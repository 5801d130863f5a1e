"""Our own families. Each folder has its options, plans, scores, figures and ids."""

from seqbench.families import mastery, paths
from seqbench.families.mastery.curricula import allocate

__all__ = ["FIRST_ID", "allocate", "register_ours"]

FIRST_ID = "Mastery-Color-Small-v0"
"""Where an id may be left out."""


def register_ours() -> None:
    mastery.register_ids()
    paths.register_ids()
