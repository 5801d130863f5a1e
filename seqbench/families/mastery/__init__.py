"""Mastery, and its two variants on the same scenes: retention and simultaneous training."""

from seqbench.families.mastery.ids import register_ids

__all__ = ["register_ids"]
