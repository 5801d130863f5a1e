"""Scenarios as Avalanche benchmarks, and strategies as agents. See docs/avalanche.md."""

from importlib.util import find_spec

from seqbench.errors import missing_extra as _missing_extra

if find_spec("avalanche") is None:
    raise _missing_extra("Avalanche", "avalanche")

from seqbench.avalanche.agent import StrategyAgent
from seqbench.avalanche.models import TaskConditioned
from seqbench.avalanche.plugins import CopySnapshots, KeepProportions, MasteryCriterion
from seqbench.avalanche.streams import benchmark

__all__ = [
    "CopySnapshots",
    "KeepProportions",
    "MasteryCriterion",
    "StrategyAgent",
    "TaskConditioned",
    "benchmark",
]
