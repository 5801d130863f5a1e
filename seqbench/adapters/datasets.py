"""A stage's data as an ordinary torch Dataset. Results obtained with it cannot be ranked."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from seqbench.data.splits import SPLITS
from seqbench.engine.batches import BatchMaker
from seqbench.engine.plan import Plan, Transform, Trials, column_rows, spans
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError, require_known
from seqbench.registry import as_scenario


class StageDataset(Dataset[tuple[Tensor, int, int]]):
    """A Dataset whose items are (image, label, task).

    Attributes:
        targets: The label of every item.
        tasks: The task of every item.
    """

    def __init__(
        self,
        scenario: Scenario,
        split: str,
        trials: Trials,
        transforms: dict[int, Transform | None],
    ) -> None:
        self._scenario, self._split = scenario, split
        self._trials, self._transforms = trials, transforms  # `transforms` is keyed by task
        labels = trials.labelled(scenario.data.splits[split].labels)
        self.targets: list[int] = labels.ravel().tolist()
        self.tasks: list[int] = trials.tasks.ravel().tolist()

    @cached_property
    def _batches(self) -> BatchMaker:
        return BatchMaker(self._scenario, torch.device("cpu"))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_batches"}

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int, int]:
        return self.image(range(len(self))[index]), self.targets[index], self.tasks[index]

    def image(self, index: int) -> Tensor:
        """Return the transformed image of one item, as floats [C, H, W] in 0..1."""
        row = index // self._trials.tasks.shape[1]
        trial, transform = (
            self._trials.take(slice(row, row + 1)),
            self._transforms[self.tasks[index]],
        )
        return self._batches.images(self._split, trial.ids, transform, trial.draws)[0]


def stage_dataset(
    scenario: Scenario | str, stage: int, split: str = "train", seed: int = 0
) -> StageDataset:
    """Return one stage's data as a torch Dataset of (image, label, task).

    A stream that does not announce its task changes counts as one stage, whose held-out images are
    those of its last task.

    Args:
        scenario: A scenario from `make`, or an id.
        stage: The stage's number, counted from 1.
        split: "train" gives the stage's first epochs in the order of a run, until they have shown
            as many images as the training split has. "validation" and "test" give the images on
            which the stage's new tasks are scored, with the stage's transformation.
        seed: The seed of the run, which decides the order of tasks and trials.

    Raises:
        InputError: If the scenario has no such stage or split.
    """
    scenario = as_scenario(scenario)
    return dataset_of(scenario, scenario.plan(seed), stage, split)


def dataset_of(scenario: Scenario, plan: Plan, stage: int, split: str) -> StageDataset:
    """Return a stage's Dataset for a given plan, as `stage_dataset` describes."""
    require_known("split", split, SPLITS)
    stage_spans = spans(plan)
    if not isinstance(stage, Integral) or not 1 <= stage <= len(stage_spans):
        raise InputError(f"The stages of this scenario are 1 to {len(stage_spans)}, not {stage!r}.")
    n, span = len(scenario.data.splits[split]), stage_spans[stage - 1]
    last = span[-1]
    if split == "train":
        transforms = dict.fromkeys(plan.stages[last - 1].tasks, plan.transform(last))
        trials = Trials.join([plan.dataset(number, n) for number in span])
        return StageDataset(scenario, split, trials, transforms)
    if not has_images(plan, split):
        raise InputError(f"The tasks of {scenario.id} have no {split} images.")
    columns, parts = [plan.column(split, last, task) for task in plan.added(last)], []
    for column in columns:
        rows = column_rows(column, n, split)
        draws, labels = (
            None if each is None else each[rows] for each in (column.draws, column.labels)
        )
        parts.append(Trials(rows, np.full(len(rows), column.task), draws, labels))
    trials = Trials.join(parts)
    by_image = trials.take(np.argsort(trials.ids, kind="stable"))
    return StageDataset(scenario, split, by_image, {each.task: each.transform for each in columns})


def has_images(plan: Plan, split: str) -> bool:
    """Return whether the plan uses any images of this split."""
    if split == "test":
        return bool(plan.tests())
    return split == "train" or plan.validates
