"""The figures of short streams, which are validated and tested on all tasks so far."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from seqbench.families.streams.figures import lines_by_scenario
from seqbench.families.streams.scores import validation_curve
from seqbench.metrics.pooling import pooled_test
from seqbench.metrics.scoring import score
from seqbench.records.groups import Group
from seqbench.records.record import Record
from seqbench.reports.drawing import Plot, band, labels, legend

_MOST_NAMED = 10  # tasks in a legend
_CAPTION = (
    "Accuracy on all tasks so far: on validation images after each epoch, and on test images "
    "after each task. Bands are ±1 SEM over runs."
)


def plots(groups: list[Group]) -> Iterator[Plot]:
    """Yield the figure of each scenario."""
    for scenario, shown in lines_by_scenario(groups):
        yield Plot("accuracy", scenario, _CAPTION, partial(over_epochs, shown))


def _on_all_tasks(record: Record) -> dict[int, float]:
    """Return the test accuracy on all tasks so far by their number, wherever all were tested."""
    seen = record.observations
    return {
        len(seen.tested(number)): test.accuracy
        for number in range(1, len(seen.stages) + 1)
        if (test := pooled_test(seen, number))
    }


def over_epochs(groups: list[Group]) -> Figure:
    """Draw each group's accuracy on all tasks so far, after each epoch and after each task."""
    figure = Figure(figsize=(7, 3.1), layout="constrained")
    figure.suptitle(groups[0].first.scenario)
    left, right = figure.subplots(1, 2, sharey=True)
    for group, label in zip(groups, labels(groups), strict=True):
        checks = np.array([*map(validation_curve, group.runs.values())])
        band(left, np.arange(checks.shape[1]) + 1, checks, gid=label)
        tests = [_on_all_tasks(record) for record in group.runs.values()]
        accuracy = np.array([[*each.values()] for each in tests])
        band(right, np.array([*tests[0]]), accuracy, marker="o", gid=label)
    left.set(
        xlabel="epoch", ylabel="validation accuracy", title="All tasks so far, after each epoch"
    )
    right.set(xlabel="task", ylabel="test accuracy", title="All tasks so far, after each task")
    right.locator_params("x", integer=True, min_n_ticks=1)
    legend(figure, left)
    return figure


def of_run(record: Record) -> Figure | None:
    """Draw one run's validation curve, and its accuracy matrix as a line for each task."""
    if not record.observations.online or not (matrix := score(record)["accuracy_matrix"]):
        return None
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    curve, n = validation_curve(record), len(matrix)
    left.plot(range(1, len(curve) + 1), curve, ".-", color="black")
    left.set(xlabel="epoch", ylabel="accuracy", ylim=(0, 1.02))
    left.set_title("Validation on all tasks so far")
    for task, column in enumerate(np.array(matrix, float).T):
        color = f"C{task}" if n <= _MOST_NAMED else colormaps["viridis"](task / n)
        right.plot(range(1, n + 1), column, "o-", ms=4, color=color, label=f"task {task + 1}")
    right.set(xlabel="tasks trained", title="Test of each task")
    if n <= _MOST_NAMED:
        figure.legend(loc="outside right center", frameon=False)
    for axes in (left, right):
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
