"""The figures of streams."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqbench.metrics import aggregate
from seqbench.metrics.pooling import pooled_test
from seqbench.records.groups import Group
from seqbench.records.record import Record
from seqbench.reports.drawing import Floats, Plot, band, by_scenario, labels, legend

DIAGNOSTICS = {
    "dead_share": "share of dead units",
    "effective_rank": "effective rank",
    "weight_norm": "weight norm",
}
_MOST_POINTS = 50
_OVER_TASKS = (
    "Online accuracy over the tasks, with diagnostics beneath it. Neighbouring tasks are averaged "
    f"to at most {_MOST_POINTS} points. Bands are ±1 SEM over runs."
)
_SHORT = (
    "Accuracy on all tasks so far: on validation images after each epoch, and on test images "
    "after each task. Bands are ±1 SEM over runs."
)


def plots(groups: list[Group], is_short: bool) -> Iterator[Plot]:
    controls = [group for group in groups if aggregate.is_control(group.first)]
    tried = {group.first.scenario for group in groups if group not in controls}
    lines = [each for each in groups if each not in controls or each.first.scenario not in tried]
    for scenario, part in by_scenario(lines):
        # With many methods, one control says enough.
        agents = [group.identity for group in part]
        own = [each for each in controls if each.first.scenario == scenario]
        own.sort(key=lambda each: each.first.agent.name != "sequential")
        shown = [each for each in own if each.identity in agents] or own
        shown = [each for each in shown[: 2 if len(part) <= 2 else 1] if each not in part]
        caption, draw = (_SHORT, over_epochs) if is_short else (_OVER_TASKS, over_tasks)
        yield Plot("accuracy", scenario, caption, partial(draw, part + shown))


def binned(values: Sequence[float | None]) -> Floats:
    parts = np.array_split(np.array(values, float), min(len(values), _MOST_POINTS))
    return np.array([part.mean() for part in parts])


def _online(record: Record) -> list[float]:
    assert record.observations.online
    return record.observations.online.accuracy


def _diagnostic(record: Record, name: str) -> list[float | None]:
    return [(stage.diagnostics or {}).get(name) for stage in record.observations.stages]


def _layout(records: Sequence[Record]) -> tuple[Figure, Axes, dict[str, Axes]]:
    """The accuracy above, and below it each diagnostic that some run has."""
    names = [
        name
        for name in DIAGNOSTICS
        if any(value is not None for record in records for value in _diagnostic(record, name))
    ]
    figure = Figure(figsize=(7, 4.9 if names else 3.2), layout="constrained")
    mosaic: Any = [["top"] * len(names), names] if names else [["top"]]
    below = figure.subplot_mosaic(mosaic, height_ratios=[1.9, 1][: len(mosaic)])
    top = below.pop("top")
    top.set(ylabel="online accuracy", ylim=(0, 1))
    top.axhline(1 / len(records[0].data.classes), color="0.6", lw=0.8, zorder=0)
    top.annotate(
        "chance", (1, 1 / len(records[0].data.classes)), (-3, -10), top.get_yaxis_transform(),
        "offset points", ha="right", color="0.4", fontsize=8,
    )  # fmt: skip
    for name, axes in below.items():
        axes.set_ylabel(DIAGNOSTICS[name])
    for axes in (top, *below.values()):
        axes.set_xlabel("task")
        axes.margins(x=0.01)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, top, below


def draw_online(axes: Axes, group: Group, **style: Any) -> None:
    runs = np.array([binned(_online(record)) for record in group.runs.values()])
    band(axes, binned(range(1, len(_online(group.first)) + 1)), runs, **style)


def over_tasks(groups: list[Group]) -> Figure:
    figure, top, below = _layout([group.first for group in groups])
    figure.suptitle(groups[0].first.scenario)
    for group, label in zip(groups, labels(groups), strict=True):
        draw_online(top, group, gid=label)
        x = binned(range(1, len(group.first.observations.stages) + 1))
        for name, axes in below.items():
            runs = [binned(_diagnostic(record, name)) for record in group.runs.values()]
            band(axes, x, np.array(runs), gid=label)
    legend(figure, top)
    return figure


def _on_all_tasks(record: Record) -> dict[int, float]:
    """Return the test accuracy after each stage at which all the tasks so far were tested."""
    seen = record.observations
    tests = {number: pooled_test(seen, number) for number in range(1, len(seen.stages) + 1)}
    return {number: test.accuracy for number, test in tests.items() if test}


def over_epochs(groups: list[Group]) -> Figure:
    figure = Figure(figsize=(7, 3.1), layout="constrained")
    figure.suptitle(groups[0].first.scenario)
    left, right = figure.subplots(1, 2, sharey=True)
    for group, label in zip(groups, labels(groups), strict=True):
        logs = [record.observations.stages for record in group.runs.values()]
        checks = np.array(
            [[c.validation.accuracy[0] for s in run for c in s.checks] for run in logs]
        )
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


def of_run(record: Record) -> Figure:
    figure, top, below = _layout([record])
    accuracy = _online(record)
    tasks = range(1, len(accuracy) + 1)
    top.plot(tasks, accuracy, ".", color="C0", alpha=0.35, ms=3, label="each task")
    top.plot(binned(tasks), binned(accuracy), color="C0", label="mean of neighbouring tasks")
    top.legend(frameon=False, loc="best")
    for name, axes in below.items():
        axes.plot(binned(tasks), binned(_diagnostic(record, name)), color="C0")
    return figure
