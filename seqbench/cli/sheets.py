"""Sheets of labelled sample images, for `seqbench show`."""

from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure

from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.files import atomic_write
from seqbench.text import printable

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_MAX_STAGES, _SAMPLES = 10, 10


@rc_context({"text.parse_math": False})  # users' names stay text
def save_sheet(scenario: Scenario, path: Path) -> None:
    """Save the scenario's sheet in the format that the path's suffix names."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"Cannot write {path}. End the name in one of: {', '.join(_FORMATS)}.")
    figure = sheet(scenario)
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=120)


def sheet(scenario: Scenario) -> Figure:
    """Return the family's own sheet, or else one with the first trials of each stage."""
    figure = scenario.family.sheet(scenario) or _first_trials(scenario)
    figure.suptitle(scenario.id)
    return figure


def _first_trials(scenario: Scenario) -> Figure:
    """Draw a row for each stage of seed 0, with the first trials of the stage's new task."""
    plan, data = scenario.plan(0), scenario.data
    batches, stages = BatchMaker(scenario, torch.device("cpu")), plan.stages[:_MAX_STAGES]
    figure = Figure(figsize=(1.1 * _SAMPLES + 0.6, 1.3 * len(stages) + 0.6), layout="constrained")
    for stage, row in zip(
        stages, figure.subplots(len(stages), _SAMPLES, squeeze=False), strict=True
    ):
        trials, task = plan.epoch(stage.number, 1), plan.added(stage.number)[-1]
        first = trials.singles(np.flatnonzero(trials.tasks.ravel() == task)[:_SAMPLES])
        batch = batches.batch(first, plan.transform(stage.number))
        name = f"\n{printable(data.tasks[task])[:16]}" if len(data.tasks) > 1 else ""
        row[0].set_ylabel(f"stage {stage.number}{name}", fontsize=9)
        for axes, image, label in zip(row, batch.images, batch.labels.tolist(), strict=False):
            axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0), interpolation="nearest")
            axes.set_title(printable(data.classes[label])[:16], fontsize=8)
            axes.set(xticks=[], yticks=[])
        for axes in row[len(batch) :]:
            axes.set_visible(False)
    figure.supxlabel("The first trials of each stage's newest task, on seed 0.", fontsize=9)
    return figure
