"""A continual-learning benchmark that also asks whether a network gets better at learning.

    scenario = seqbench.make("Mastery-Color-Small-v0")
    record = seqbench.run(scenario, "sequential", seed=0)
    seqbench.score(record)

Importing the package registers its Gymnasium ids. Names that need torch are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqbench import metrics
from seqbench.agent import Batch, Spec, Stage
from seqbench.doors.gymnasium_ids import register_ids as _register_ids
from seqbench.errors import InputError
from seqbench.metrics.comparison import assert_no_regression, compare
from seqbench.metrics.scoring import score
from seqbench.records.record import Record, load
from seqbench.reports.frames import frame
from seqbench.scenarios.curricula import allocate
from seqbench.scenarios.registry import scenario_ids
from seqbench.scenarios.scenario import Scenario, make

if TYPE_CHECKING:
    from seqbench.doors.contract import check
    from seqbench.doors.datasets import stage_dataset
    from seqbench.doors.harness import run
    from seqbench.doors.modules import wrap
    from seqbench.scenarios.shown import Shown

__all__ = [
    "Batch",
    "InputError",
    "Record",
    "Scenario",
    "Shown",
    "Spec",
    "Stage",
    "allocate",
    "assert_no_regression",
    "check",
    "compare",
    "frame",
    "load",
    "make",
    "metrics",
    "run",
    "scenario_ids",
    "score",
    "stage_dataset",
    "wrap",
]

_NEEDS_TORCH = {
    "Shown": "seqbench.scenarios.shown",
    "check": "seqbench.doors.contract",
    "run": "seqbench.doors.harness",
    "stage_dataset": "seqbench.doors.datasets",
    "wrap": "seqbench.doors.modules",
}

_register_ids()


def __getattr__(name: str) -> Any:
    if name in _NEEDS_TORCH:
        return getattr(import_module(_NEEDS_TORCH[name]), name)
    raise AttributeError(f"module 'seqbench' has no attribute {name!r}")
