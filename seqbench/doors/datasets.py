"""A stage's data as an ordinary Dataset, for use in other code. Results on it are not ranked."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from seqbench.data.severity import Severity
from seqbench.errors import InputError, require_known
from seqbench.scenarios.feeder import Feeder
from seqbench.scenarios.plan import Plan, Trials
from seqbench.scenarios.scenario import Scenario, as_scenario

_SPLITS = ("train", "validation", "test")


class StageDataset(Dataset[tuple[Tensor, int, int]]):
    """Items are (image, label, task). `targets` and `tasks` list the last two for every item."""

    def __init__(self, scenario: Scenario, split: str, trials: Trials, severity: Severity) -> None:
        self._scenario, self._split, self._trials, self._severity = (
            scenario,
            split,
            trials,
            severity,
        )
        labels = scenario.data.splits[split].labels[trials.ids[:, None], trials.tasks]
        self.targets: list[int] = labels.ravel().tolist()
        self.tasks: list[int] = trials.tasks.ravel().tolist()

    @cached_property
    def _feeder(self) -> Feeder:
        return Feeder(self._scenario, torch.device("cpu"))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_feeder"}

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int, int]:
        return self.image(range(len(self))[index]), self.targets[index], self.tasks[index]

    def image(self, index: int) -> Tensor:
        row = index // self._trials.tasks.shape[1]
        image = self._feeder.images(
            self._split, self._trials.take(slice(row, row + 1)), self._severity
        )
        return image[0]


def stage_dataset(
    scenario: Scenario | str, stage: int, split: str = "train", seed: int = 0
) -> StageDataset:
    """The trials of a stage, counted from 1.

    "train" has the stage's first epochs in the order of a run, as many as it takes to show the
    training split's number of images. "validation" and "test" have every image of that split, for
    each task that the stage adds (on a path, for the one task at the stage's severity).
    """
    scenario = as_scenario(scenario)
    plan = scenario.plan(seed)
    require_known("split", split, _SPLITS)
    if not isinstance(stage, Integral) or not 1 <= stage <= len(plan.stages):
        raise InputError(f"The stages of this scenario are 1 to {len(plan.stages)}, not {stage!r}.")
    n, severity = len(scenario.data.splits[split]), plan.severity(stage)
    if split == "train":
        return StageDataset(scenario, split, _first_epochs(plan, stage, n), severity)
    earlier = plan.stages[stage - 2].tasks if stage > 1 else ()
    own = plan.stages[stage - 1].tasks
    tasks = np.array([task for task in own if task not in earlier] or own, np.int64)
    offsets = Feeder(scenario, torch.device("cpu")).frozen_offsets(split, severity)
    trials = Trials(np.arange(n), np.tile(tasks, (n, 1)), offsets)
    return StageDataset(scenario, split, trials, severity)


def _first_epochs(plan: Plan, stage: int, n_images: int) -> Trials:
    needed = -(-n_images // len(plan.epoch(stage, 1).ids))
    return Trials.join(
        [plan.epoch(stage, e + 1) for e in range(min(needed, plan.most_epochs(stage)))]
    )
