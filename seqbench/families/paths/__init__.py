"""Graded paths: one task, on images that fade from degraded to clean."""

from seqbench.families.paths.ids import register_ids

__all__ = ["register_ids"]
