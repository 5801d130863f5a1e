"""The tables that `seqbench run` prints for a stream."""

from statistics import fmean

import numpy as np

from seqbench.families.streams.scores import online_accuracy
from seqbench.family import Family, Scores
from seqbench.metrics.measures import measure_name
from seqbench.metrics.pooling import pooled_test, validates_all_tasks
from seqbench.records.record import Record
from seqbench.text import cell

MOST_COLUMNS = 20  # of a printed accuracy matrix
_BAR = 30  # characters


def rows_by_tenths(record: Record, scores: Scores) -> list[list[str]]:
    """Return a header, and a row with the accuracies of each tenth of the run."""
    seen, tests = record.observations, scores["test_accuracy_by_stage"]
    online, is_short = seen.online, validates_all_tasks(seen)
    assert online
    rows = [["tasks", "", "online accuracy", "test, current task"]]
    if is_short:
        rows[0].append("test, all tasks so far")
    for part in np.array_split(np.arange(len(online.trials)), min(10, len(online.trials))):
        own = slice(int(part[0]), int(part[-1]) + 1)
        name = f"{own.start + 1}" + (f"-{own.stop}" if len(part) > 1 else "")
        share, test = online_accuracy(online, own), fmean(tests[own]) if tests else None
        bar = ("#" * round(_BAR * share)).ljust(_BAR, ".")
        rows.append([name, bar, f"{share:.1%}", cell(test, ".1%")])
        if is_short:
            whole = pooled_test(seen, own.stop)
            rows[-1].append(cell(whole.accuracy if whole else None, ".1%"))
    return rows


def matrix_rows(record: Record, matrix: list[list[float | None]]) -> list[list[str]]:
    """Return a header, and a row with each task's test accuracy after each stage."""
    seen, n = record.observations, len(matrix[0])
    rows = [["test after", "all so far", *(f"task {k}" for k in range(1, n + 1))]]
    for number, row in enumerate(matrix, 1):
        whole = pooled_test(seen, number)
        assert whole
        cells = ("" if value is None else f"{value:.1%}" for value in (whole.accuracy, *row))
        rows.append([f"task {number}" if seen.online else "joint training", *cells])
    return rows


def measures_line(family: Family, scores: Scores) -> str:
    """Return the family's measures that this run has, as one line."""
    known = (measure for measure in family.measures if scores[measure.key] is not None)
    return ", ".join(f"{measure_name(family, m)} {scores[m.key]:.3f}" for m in known)
