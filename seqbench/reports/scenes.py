"""The figures of simultaneous and retention runs."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqbench.metrics import across
from seqbench.records.groups import Group
from seqbench.reports import mastery
from seqbench.reports.drawing import Plot, band, carried, counted, legend, log_axis, panels, shades

_CAPACITY = (
    "Validation loss and ROC AUC, as means over the tasks. A run that has ended keeps its last "
    "value. Bands are ±1 SEM over runs."
)
_VERSUS = (
    "Each task of sequential training when it is new, and in red the mean task of simultaneous "
    "training. Bands are ±1 SEM over runs."
)
_RETENTION = "Test accuracy after each stage. Bands are ±1 SEM over runs."


def plots(groups: list[Group]) -> Iterator[Plot]:
    for name in dict.fromkeys(group.scenario for group in groups):
        own = [group for group in groups if group.scenario == name]
        if own[0].first.family == "retention":
            yield Plot("retention", name, _RETENTION, partial(retention, own))
        if own[0].first.family != "simultaneous":
            continue
        yield Plot("capacity", name, _CAPACITY, partial(capacity, own))
        twin = own[0].first.scenario.replace("Simultaneous", "Mastery")
        for other in groups:
            plain = other.first.scenario == twin and other.agent == mastery.PLAIN
            if plain and other.first.data.fingerprint == own[0].first.data.fingerprint:
                yield from (Plot("versus", str(g), _VERSUS, partial(versus, other, g)) for g in own)
                break


def _mean_task(axes: Axes, group: Group, measure: str, **style: str) -> None:
    checks = [record.observations.stages[0].checks for record in group.runs.values()]
    curves = [
        [np.array(getattr(check.validation, measure) or [None], float).mean() for check in run]
        for run in checks
    ]
    trials = [check.trials[0] for check in max(checks, key=len)]
    band(axes, trials, carried(curves), False, marker="o" * (len(trials) == 1), **style)


def _label(group: Group) -> str:
    return f"{group.agent} ({counted(list(group.runs.values()))})"


def capacity(groups: list[Group]) -> Figure:
    figure, grid = panels(groups[0].scenario, 1, 2)
    for axes, measure, label in zip(grid, ("mean_loss", "auc"), ("loss", "AUC"), strict=True):
        for group in groups:
            _mean_task(axes, group, measure, gid=_label(group))
        axes.set(xlabel="trials per task", ylabel=f"validation {label}")
        log_axis(axes.xaxis)
    legend(figure, grid[0])
    return figure


def versus(sequential: Group, simultaneous: Group) -> Figure:
    runs, n = list(sequential.runs.values()), int(sequential.first.number("stages"))
    figure, axes = panels(f"{sequential} ({counted(runs)})", 1, 1, 6)
    for k, color in enumerate(shades(figure, axes, "cool", n, "position in the order")):
        mastery.curve(axes, runs, k, k, color)
    label = f"{simultaneous.scenario}, {_label(simultaneous)}"
    _mean_task(axes, simultaneous, "accuracy", color="red", gid=label)
    axes.axhline(sequential.first.number("criterion"), color="0.3", ls=":", lw=1)
    axes.set(xlabel="trials per task", ylabel="validation accuracy")
    log_axis(axes.xaxis)
    legend(figure, axes)
    return figure


def retention(groups: list[Group]) -> Figure:
    figure, (left, right) = panels(groups[0].scenario, 1, 2)
    for group in groups:
        matrices = [each["accuracy_matrix"] for each in across.scores(group)]
        so_far = carried([[fmean(row[: k + 1]) for k, row in enumerate(R)] for R in matrices])
        new = carried([[row[k] for k, row in enumerate(R)] for R in matrices])
        for axes, values in ((left, so_far), (right, new)):
            band(axes, np.arange(values.shape[1]) + 1, values, marker="o", gid=_label(group))
            axes.set(xlabel="stage", xticks=range(1, values.shape[1] + 1))
    left.set_ylabel("mean accuracy on the tasks so far")
    right.set_ylabel("accuracy on the new task")
    legend(figure, left)
    return figure
