"""The figures of simultaneous and retention runs."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqbench.catalogue import registrations
from seqbench.families.mastery import figures as mastery
from seqbench.families.mastery.scores import n_stages
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.records.record import Record
from seqbench.reports.drawing import Plot, band, carried, counted, legend, log_axis, panels, shades
from seqbench.reports.tables import marks

_CAPACITY = (
    "Validation loss and ROC AUC, as means over the tasks. A run that has ended keeps its last "
    "value. Bands are ±1 SEM over runs."
)
_VERSUS = (
    "Each task of sequential training when it is new, and in red the mean task of simultaneous "
    "training. Bands are ±1 SEM over runs."
)
_RETENTION = "Test accuracy after each stage. Bands are ±1 SEM over runs."


def _by_scenario(groups: list[Group], family: str) -> dict[str, list[Group]]:
    own = [group for group in groups if group.first.family == family]
    return {g.scenario: [each for each in own if each.scenario == g.scenario] for g in own}


def retention_plots(groups: list[Group]) -> Iterator[Plot]:
    for name, own in _by_scenario(groups, "retention").items():
        yield Plot("retention", name, _RETENTION, partial(retention, own))


def simultaneous_plots(groups: list[Group]) -> Iterator[Plot]:
    for name, own in _by_scenario(groups, "simultaneous").items():
        yield Plot("capacity", name, _CAPACITY, partial(capacity, own))
        twins = (each for each in groups if _is_sequential_twin(each, own[0]))
        if twin := next(twins, None):
            yield from (Plot("versus", str(g), _VERSUS, partial(versus, twin, g)) for g in own)


def _is_sequential_twin(group: Group, simultaneous: Group) -> bool:
    def subject(record: Record) -> object:
        known = registrations().get(record.scenario)
        about = known and (getattr(known.family, "dimension", None), known.size, known.version)
        return about or record.scenario, record.data.fingerprint

    is_plain = (group.first.family, group.agent) == ("mastery", mastery.PLAIN)
    is_plain = is_plain and "order" not in group.first.options
    return is_plain and subject(group.first) == subject(simultaneous.first)


def _mean_task(axes: Axes, group: Group, measure: str, **style: str) -> None:
    checks = [record.observations.stages[0].checks for record in group.runs.values()]
    curves = [
        [np.array(getattr(check.validation, measure) or [None], float).mean() for check in run]
        for run in checks
    ]
    trials = [check.trials[0] for check in max(checks, key=len)]
    band(axes, trials, carried(curves), False, marker="" if trials[1:] else "o", **style)


def _label(group: Group, among: list[Group]) -> str:
    return f"{group.agent}{marks(group, among)} ({counted(list(group.runs.values()))})"


def capacity(groups: list[Group]) -> Figure:
    figure, grid = panels(groups[0].scenario, 1, 2)
    for axes, measure, label in zip(grid, ("mean_loss", "auc"), ("loss", "AUC"), strict=True):
        for group in groups:
            _mean_task(axes, group, measure, gid=_label(group, groups))
        axes.set(xlabel="trials per task", ylabel=f"validation {label}")
        log_axis(axes.xaxis)
    legend(figure, grid[0])
    return figure


def versus(sequential: Group, simultaneous: Group) -> Figure:
    runs, n = list(sequential.runs.values()), n_stages(sequential.first)
    figure, axes = panels(f"{sequential} ({counted(runs)})", 1, 1, 6)
    for k, color in enumerate(shades(figure, axes, "cool", n, "position in the order")):
        mastery.curve(axes, runs, k, k, color)
    label = f"{simultaneous.scenario}, {_label(simultaneous, [sequential, simultaneous])}"
    _mean_task(axes, simultaneous, "accuracy", color="red", gid=label)
    axes.axhline(sequential.first.number("criterion"), color="0.3", ls=":", lw=1)
    axes.set(xlabel="trials per task", ylabel="validation accuracy")
    log_axis(axes.xaxis)
    legend(figure, axes)
    return figure


def retention(groups: list[Group]) -> Figure:
    figure, (left, right) = panels(groups[0].scenario, 1, 2)
    for group in groups:
        matrices = [each["accuracy_matrix"] for each in aggregate.scores(group)]
        so_far = carried([[fmean(row[: k + 1]) for k, row in enumerate(R)] for R in matrices])
        new = carried([[row[k] for k, row in enumerate(R)] for R in matrices])
        for axes, values in ((left, so_far), (right, new)):
            band(
                axes, np.arange(values.shape[1]) + 1, values, marker="o", gid=_label(group, groups)
            )
            axes.set(xlabel="stage", xticks=range(1, values.shape[1] + 1))
    left.set_ylabel("mean accuracy on the tasks so far")
    right.set_ylabel("accuracy on the new task")
    legend(figure, left)
    return figure
