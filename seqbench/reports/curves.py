"""The figure of one run's learning curves."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from seqbench.features import COLORS, DIMENSIONS, FEATURES, PER_DIMENSION
from seqbench.files import atomic_write
from seqbench.metrics.scoring import score
from seqbench.records.record import Record
from seqbench.reports.summary import title


def save_curves(record: Record, path: Path) -> None:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    heading = title(record) + (" (censored)" if record.status == "censored" else "")
    figure.suptitle(textwrap.fill(heading, 130), parse_math=False)
    left, right = figure.subplots(1, 2, width_ratios=(2, 1))
    _over_trials(left, record, "accuracy")
    if record.family == "mastery":
        _trials_to_criterion(right, record)
    else:
        _over_trials(right, record, "mean_loss")
    if record.family != "path":
        handles, names = left.get_legend_handles_labels()
        figure.legend(handles, names, loc="outside right center", frameon=False)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=130)


def _style(record: Record, position: int) -> dict[str, Any]:
    order = record.observations.order
    if max(order) < len(COLORS) and record.family != "path":  # darkened, to show on white
        name = FEATURES[order[position]]
        return {"color": tuple(0.85 * level / 255 for level in COLORS[name]), "label": name}
    if len(order) <= PER_DIMENSION:
        return {"color": f"C{position}", "label": FEATURES[order[position]]}
    dimension, within = divmod(order[position], PER_DIMENSION)
    label = None if within else DIMENSIONS[dimension].lower()
    return {"color": colormaps["Dark2"](dimension), "label": label}


def _over_trials(axes: Axes, record: Record, measure: str) -> None:
    stages = record.observations.stages
    starts = np.cumsum([0] + [stage.trials for stage in stages])
    for position in range(len(stages[-1].tasks)):
        points = [
            (start + sum(check.trials), getattr(check.validation, measure)[position])
            for start, stage in zip(starts, stages, strict=False)
            for check in stage.checks
            if position < len(stage.tasks)
        ]
        axes.plot(*zip(*points, strict=True), ".-", lw=1.1, ms=2.5, **_style(record, position))
    for start in starts[1:-1]:
        axes.axvline(start, color="0.87", lw=0.8, zorder=0)
    if measure == "accuracy" and "criterion" in record.settings:
        axes.axhline(record.number("criterion"), color="0.3", ls=":", lw=1)
    axes.set(xlabel="trials", ylabel=f"validation {measure.removeprefix('mean_')}", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _trials_to_criterion(axes: Axes, record: Record) -> None:
    scores = score(record)
    n = len(scores["trials_to_criterion"])
    axes.set(xlabel="stage", ylabel="trials to criterion (open: at the first check)")
    axes.set(xticks=range(1, n + 1), xlim=(0.5, n + 0.5))
    for position in range(n):
        color, stages = _style(record, position)["color"], np.arange(position, n)
        trials = np.array([scores["trials_to_criterion"][k][position] for k in stages], float)
        faces = ["white" if scores["on_floor"][k][position] else color for k in stages]
        axes.plot(stages + 1, trials, color=color, lw=1.1)
        axes.scatter(stages + 1, trials, 18, facecolors=faces, edgecolors=color, zorder=3)
    if not any(trials for row in scores["trials_to_criterion"] for trials in row):
        axes.text(0.5, 0.5, "no task reached it", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
        return
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_minor_formatter(NullFormatter())
