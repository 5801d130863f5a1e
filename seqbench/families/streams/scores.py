"""The scores of a stream, and what `seqbench run` prints of them."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from seqbench.family import Scores, Summary
from seqbench.metrics.pooling import pooled_test, validates_all_tasks
from seqbench.records.observations import Online
from seqbench.records.record import Record
from seqbench.text import cell

_BAR = 30  # characters


def _share(online: Online, tasks: slice) -> float:
    return sum(online.correct[tasks]) / sum(online.trials[tasks])


def stream_scores(record: Record) -> Scores:
    online, last = record.observations.online, record.observations.stages[-1]
    assert online and last.test and last.columns is not None
    tenth = -(-len(online.trials) // 10)
    own = [test.accuracy[-1] for test in record.tests if test.n]
    # The clock of an unannounced stream may have met one task twice.
    older = dict(zip((each.stage for each in last.columns), last.test.accuracy, strict=True))
    older.pop(len(online.trials), None)
    trend = _share(online, slice(-tenth, None)) - _share(online, slice(tenth))
    return {
        "online_accuracy": _share(online, slice(None)),
        "online_loss": sum(online.loss) / sum(online.trials),
        "online_accuracy_by_task": online.accuracy,
        "trend": trend if online.trials[1:] else None,
        "test_accuracy": fmean(own) if own else None,
        "test_accuracy_by_stage": own,
        "retained_accuracy": fmean(older.values()) if older else None,
    }


def final_accuracy(record: Record) -> float:
    """Over the test images of all tasks."""
    return sum(record.tests[-1].correct) / sum(record.tests[-1].sizes)


def require_stream(record: Record, validates: bool = False) -> None:
    seen = record.observations
    if record.is_censored:
        raise ValueError("a run of fixed length cannot be censored")
    if not (seen.online and len(seen.online.trials) == len(seen.stages) == record.number("tasks")):
        raise ValueError("a task has no online answers")
    if {None if stage.columns is None else bool(stage.columns) for stage in seen.stages} != {
        bool(seen.columns)
    }:
        raise ValueError("a stage has no test of its own")
    if validates and not (
        seen.columns and all(c.validation.n for s in seen.stages for c in s.checks)
    ):
        raise ValueError("a check or a test is empty")


def summary(record: Record, scores: Scores, names: Mapping[str, str]) -> Summary:
    """Return the curve by tenths of the run, and a line for each score in `names`."""
    seen, tests = record.observations, scores["test_accuracy_by_stage"]
    online, is_short = seen.online, validates_all_tasks(seen)
    assert online
    rows = [["tasks", "", "online accuracy", "test, current task"]]
    if is_short:
        rows[0].append("test, all tasks so far")
    for part in np.array_split(np.arange(len(online.trials)), min(10, len(online.trials))):
        own = slice(int(part[0]), int(part[-1]) + 1)
        name = f"{own.start + 1}" + (f"-{own.stop}" if len(part) > 1 else "")
        share, test = _share(online, own), fmean(tests[own]) if tests else None
        bar = ("#" * round(_BAR * share)).ljust(_BAR, ".")
        rows.append([name, bar, f"{share:.1%}", cell(test, ".1%")])
        if is_short:
            whole = pooled_test(seen, own.stop)
            rows[-1].append(cell(whole.accuracy if whole else None, ".1%"))
    known = {name: scores[key] for key, name in names.items() if scores[key] is not None}
    return rows, [", ".join(f"{name} {value:.3f}" for name, value in known.items())]
