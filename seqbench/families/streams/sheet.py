"""What `seqbench show` draws of a stream."""

import numpy as np
import torch
from matplotlib.figure import Figure

from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import Scenario, configured

_TASKS, _CLASSES, _EXAMPLES = 3, 10, 2


def sheet(scenario: Scenario) -> Figure:
    """Draw the first tasks of seed 0, with a column for each class."""
    if scenario.rules.control == "joint":  # which has the same tasks, mixed
        scenario = configured(scenario.registration, dict(scenario.rules) | {"control": None})
    plan, batches = scenario.plan(0), BatchMaker(scenario, torch.device("cpu"))
    n_tasks, classes = min(_TASKS, len(plan.stages)), scenario.facts.classes
    figure = Figure(figsize=(10.4, 2.25 * n_tasks), layout="constrained")
    for number, part in enumerate(figure.subfigures(n_tasks, 1, squeeze=False).flat, 1):
        trials = plan.epoch(number, 1)
        assert trials.draws is not None and trials.labels is not None
        task = trials.draws[-1, 0]  # an unannounced stage may begin in an earlier one
        labels = np.where(trials.draws[:, 0] == task, trials.labels[:, 0], -1)
        part.supylabel(f"task {task}", fontsize=10)
        grid = part.subplots(_EXAMPLES, _CLASSES)
        for axes in grid.flat:
            axes.set_axis_off()
        for column, label in zip(grid.T, np.unique(labels[labels >= 0]), strict=False):
            chosen = trials.take(np.flatnonzero(labels == label)[:_EXAMPLES])
            images = batches.batch(chosen, plan.transform(number)).images.clamp(0, 1)
            column[0].set_title(classes[label][:14], fontsize=9, parse_math=False)
            for axes, image in zip(column, images, strict=False):
                axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0), interpolation="nearest")
    return figure
