"""A continual-learning benchmark that also asks whether a network gets better at learning.

Importing the package registers its scenarios with Gymnasium. Names that need torch are imported
when they are first used.

Example:
    ```python
    scenario = seqbench.make(seqbench.scenario_ids()[0])
    record = seqbench.run(scenario, "sequential", seed=0)
    seqbench.score(record)
    ```
"""

from importlib import import_module
from importlib.metadata import version as _version
from typing import TYPE_CHECKING, Any

from seqbench import metrics
from seqbench.agent import Batch, Reference, Spec, Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.data.source import Source
from seqbench.data.splits import Data, Split
from seqbench.engine.plan import Column, Plan, Trials
from seqbench.engine.scenario import Scenario
from seqbench.errors import CannotResume, InputError
from seqbench.families import ShortStream, Stream, StreamOptions, StreamTask, TaskRequest, allocate
from seqbench.families import register_ours as _register_ours
from seqbench.family import Curve, Family, Measure
from seqbench.metrics.comparison import assert_no_regression
from seqbench.metrics.scoring import score
from seqbench.options import Options
from seqbench.records.record import Record, load
from seqbench.registry import load_plugins as _load_plugins
from seqbench.registry import make, register, scenario_ids
from seqbench.reports.comparisons import compare
from seqbench.reports.frames import frame
from seqbench.reports.notebooks import add_displays as _add_displays

if TYPE_CHECKING:
    from seqbench.adapters.copies import copy_module
    from seqbench.adapters.datasets import stage_dataset
    from seqbench.adapters.diagnostics import diagnose
    from seqbench.adapters.modes import evaluating
    from seqbench.adapters.modules import wrap
    from seqbench.adapters.networks import TaskNetwork
    from seqbench.core_suite.result import SuiteResult
    from seqbench.core_suite.runs import suite
    from seqbench.engine.shown import Shown
    from seqbench.leaderboard.stored import baseline_runs, tuned_options
    from seqbench.reports.drawing import Plot
    from seqbench.reports.plotting import plot
    from seqbench.runner.contract import check
    from seqbench.runner.harness import run
    from seqbench.runner.tensorboard import TensorBoard
    from seqbench.runner.updates import Update

__version__ = _version("seqbench")

__all__ = [
    "Batch",
    "CannotResume",
    "Column",
    "Curve",
    "Data",
    "Family",
    "InputError",
    "KeyedRandom",
    "Measure",
    "Options",
    "Plan",
    "Plot",
    "Record",
    "Reference",
    "Scenario",
    "ShortStream",
    "Shown",
    "Source",
    "Spec",
    "Split",
    "Stage",
    "Stream",
    "StreamOptions",
    "StreamTask",
    "SuiteResult",
    "TaskNetwork",
    "TaskRequest",
    "TensorBoard",
    "Trials",
    "Update",
    "allocate",
    "assert_no_regression",
    "baseline_runs",
    "check",
    "compare",
    "copy_module",
    "diagnose",
    "evaluating",
    "frame",
    "load",
    "make",
    "metrics",
    "plot",
    "register",
    "run",
    "scenario_ids",
    "score",
    "stage_dataset",
    "suite",
    "tuned_options",
    "wrap",
]

_SLOW_TO_IMPORT = {
    "Plot": "seqbench.reports.drawing",
    "Shown": "seqbench.engine.shown",
    "SuiteResult": "seqbench.core_suite.result",
    "TaskNetwork": "seqbench.adapters.networks",
    "baseline_runs": "seqbench.leaderboard.stored",
    "TensorBoard": "seqbench.runner.tensorboard",
    "Update": "seqbench.runner.updates",
    "check": "seqbench.runner.contract",
    "copy_module": "seqbench.adapters.copies",
    "evaluating": "seqbench.adapters.modes",
    "diagnose": "seqbench.adapters.diagnostics",
    "plot": "seqbench.reports.plotting",
    "run": "seqbench.runner.harness",
    "stage_dataset": "seqbench.adapters.datasets",
    "suite": "seqbench.core_suite.runs",
    "tuned_options": "seqbench.leaderboard.stored",
    "wrap": "seqbench.adapters.modules",
}


def __getattr__(name: str) -> Any:
    if name in _SLOW_TO_IMPORT:
        return getattr(import_module(_SLOW_TO_IMPORT[name]), name)
    raise AttributeError(f"module 'seqbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_add_displays(Scenario)
_register_ours()
_load_plugins()
