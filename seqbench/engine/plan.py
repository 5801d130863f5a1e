"""The rules of one run, as arithmetic on image numbers: no pixels, no torch and no agent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from seqbench.agent import Stage
from seqbench.errors import InputError
from seqbench.records.observations import Check, ColumnInfo

Ints = NDArray[np.int64]
Outcome = Literal["continue", "done", "censored"]
Transform = Callable[..., Any]
"""A hashable function of images [N, C, H, W] in 0..1, and of their `draws` if there are any."""

DIAGNOSTIC_IMAGES = 256


@dataclass(frozen=True)
class Trials:
    """M images in the order shown, each of which is a trial for K tasks.

    Args:
        ids: [M], rows of the training split.
        tasks: [M, K]; or [M], or one task for all.
        draws: [M, ...] whole numbers for the stage's transformation, such as each image's shift.
        labels: [M, K] or [M], in place of the split's.
        numbers: [M], what the agent gets as `ids`, in place of the rows.
    """

    ids: Ints
    tasks: Any = 0
    draws: Ints | None = None
    labels: Ints | None = None
    numbers: Ints | None = None

    def __post_init__(self) -> None:
        ids, tasks = np.ascontiguousarray(self.ids), np.asarray(self.tasks)
        if tasks.ndim < 2:
            tasks = np.broadcast_to(tasks, ids.shape)[:, None].copy()
        given = {"ids": ids, "tasks": tasks}
        if self.labels is not None:
            given["labels"] = np.asarray(self.labels).reshape(tasks.shape)
        for name, values in given.items():
            if values.size and values.dtype.kind not in "iu":
                raise TypeError(f"Trials.{name} must be whole numbers, not {values.dtype}.")
            object.__setattr__(self, name, np.ascontiguousarray(values, np.int64))

    def take(self, rows: Ints | slice) -> "Trials":
        """Return the trials of the images that an index or a slice selects."""
        parts: Any = (None if each is None else each[rows] for each in vars(self).values())
        return Trials(*parts)

    def singles(self, positions: Ints) -> "Trials":
        """Return the trials at these positions among all M × K, each with its own image."""
        rows, columns = np.divmod(positions, self.tasks.shape[1])
        labels = None if self.labels is None else self.labels[rows, columns, None]
        return replace(self.take(rows), tasks=self.tasks[rows, columns, None], labels=labels)

    def labelled(self, split_labels: NDArray[np.integer]) -> NDArray[np.integer]:
        """Return the label of each trial, as [M, K]."""
        return split_labels[self.ids[:, None], self.tasks] if self.labels is None else self.labels

    def added_to(self, spent: list[int] | None, tasks: list[int]) -> list[int]:
        """Return each task's count of trials: those already `spent`, plus these."""
        counts = np.bincount(self.tasks.ravel(), minlength=max(tasks) + 1)[tasks]
        return (counts + (spent or 0)).tolist()

    @staticmethod
    def join(parts: list["Trials"]) -> "Trials":
        """Return the trials of all the parts, in order."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        given = ([each for each in field if each is not None] for field in fields)
        joined: Any = (np.concatenate(each) if each else None for each in given)
        return Trials(*joined)


@dataclass(frozen=True, eq=False)
class Column:
    """One scored part of a validation or test: a task, its images and their transformation.

    Args:
        rows: the images of the split to score. By default all.
        draws: whole numbers for the transformation, with a row for each image of the whole split.
        stage: the stage whose data these are, where the task alone does not say so.
        labels: the labels to use in place of the split's, one for each of its images.
    """

    task: int = 0
    rows: Ints | None = field(default=None, repr=False)
    transform: Transform | None = None
    draws: Ints | None = field(default=None, repr=False)
    stage: int | None = None
    labels: Ints | None = field(default=None, repr=False)


def described(columns: Sequence[Column]) -> list[ColumnInfo]:
    """Return what a record says about each of the columns."""
    return [ColumnInfo(task=int(column.task), stage=column.stage) for column in columns]


def column_rows(column: Column, n_images: int, split: str) -> Ints:
    """Return the rows of the split that a column scores, or raise `InputError`."""
    if column.rows is None:
        return np.arange(n_images)
    rows = np.asarray(column.rows)
    if rows.dtype == bool and rows.shape == (n_images,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise InputError(
            f"A column of task {column.task} has no {split} image. Raise {split}_size."
        )
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_images:
        raise InputError(f"A column's rows must be numbers of {split} images, below {n_images}.")
    return rows.astype(np.int64)


def apportion(total: int, weights: Sequence[Fraction | int]) -> list[int]:
    """Divide `total` into whole shares by largest remainder. A tie goes to the earlier share."""
    whole = sum(weights)
    quotas = [Fraction(total * weight, whole) for weight in weights]
    shares = [math.floor(quota) for quota in quotas]
    by_remainder = sorted(range(len(quotas)), key=lambda i: shares[i] - quotas[i])
    for i in by_remainder[: total - sum(shares)]:
        shares[i] += 1
    return shares


def batch_slices(n: int, batch_size: int) -> list[slice]:
    """Divide n images into the fewest batches possible, with sizes as equal as possible."""
    count = math.ceil(n / batch_size)
    size, larger = divmod(n, count)
    return [slice(*ends) for ends in pairwise(i * size + min(i, larger) for i in range(count + 1))]


class Plan(ABC):
    """The rules of one run: its stages, the trials of each epoch, and what is scored.

    Stages and epochs count from 1. Every method is a pure function of its arguments. A plan must
    set `stages` and define `epoch`. Each epoch ends with a check, which scores the validation
    split, and each stage ends with a test.
    """

    stages: Sequence[Stage]
    with_auc = False
    with_temperatures = False
    """Whether a validation that comes with a test also records losses with rescaled logits."""
    online = False
    """The agent answers each training batch before it gets the labels. A stage has one task."""
    validates = True
    """Whether the validation split is scored after each epoch. Only an online plan may skip it."""
    announced = True
    """Whether the agent is told of every stage. If not, it sees one long stage, and all stages
    must have the same task and transformation."""
    restarts = False
    """Each stage is played by a new agent, as if it were a whole run."""
    agent_per_task = False
    """Each task has an instance of the agent to itself, which gets only that task's trials."""

    @abstractmethod
    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return the trials of one epoch, in their order."""

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Every task of the run. By default those of the stages, as they first appear."""
        return tuple(dict.fromkeys(int(task) for stage in self.stages for task in stage.tasks))

    def most_epochs(self, stage: int) -> int:
        """Return the largest number of epochs that the stage may have."""
        return 1

    def outcome(self, stage: int, checks: list[Check]) -> Outcome:
        """Return whether the stage continues after these checks, is done, or has hit its limit."""
        return "done" if len(checks) >= self.most_epochs(stage) else "continue"

    def resting(self, stage: int, checks: list[Check]) -> set[int]:
        """Return the tasks whose instances need no training after these checks of the stage.

        It applies only with `agent_per_task`. An instance that has begun a stage finishes it.
        """
        return set()

    def transform(self, stage: int) -> Transform | None:
        """Return the function that the stage applies to its images, or None."""
        return None

    def checked(self, stage: int) -> tuple[int, ...]:
        """Return the tasks that the stage validates, which include those that it trains."""
        return tuple(map(int, self.stages[stage - 1].tasks))

    def column(self, split: str, stage: int, task: int) -> Column:
        """Return how a task of a stage is scored on the split "validation" or "test"."""
        return Column(task, transform=self.transform(stage))

    def check_parts(self, split: str, stage: int, task: int) -> list[Column]:
        """Return the columns whose answers are added up to give a task's figure in a check.

        One column is enough unless the figure covers several sets of outputs or labels.
        """
        return [self.column(split, stage, task)]

    def added(self, stage: int) -> tuple[int, ...]:
        """Return the stage's tasks that the previous stage did not train, or all if none is new."""
        own = self.stages[stage - 1].tasks
        earlier = self.stages[stage - 2].tasks if stage > 1 else ()
        return tuple(int(task) for task in [t for t in own if t not in earlier] or own)

    def tests(self) -> list[Column]:
        """Return the columns of every test. By default each task that a stage adds has one."""
        return [
            replace(self.column("test", stage.number, task), stage=stage.number)
            for stage in self.stages
            for task in self.added(stage.number)
        ]

    def tests_after(self, stage: int) -> list[Column] | None:
        """Return the columns of the test that ends the stage, or None for those of `tests`."""
        return None

    def segment(self, stage: int, trial: int) -> int:
        """Return the number, from 1, under which the online answers at this trial are counted."""
        return stage

    def diagnosed(self, stage: int) -> Trials | None:
        """Return the training images for diagnostics, or None for clean validation images."""
        return None

    def dataset(self, stage: int, n_images: int) -> Trials:
        """Return the trials of the stage's `Dataset`.

        These are its first epochs, until they show as many images as the training split has.
        """
        needed = min(math.ceil(n_images / len(self.epoch(stage, 1).ids)), self.most_epochs(stage))
        return Trials.join([self.epoch(stage, epoch + 1) for epoch in range(needed)])

    def classes_by_stage(self) -> list[list[int]] | None:
        """Return the data set's classes that each stage has, if the plan divides them up."""
        return None

    def tests_at_checks(self, stage: int) -> bool:
        """Return whether each validation of the stage also scores the test split."""
        return False

    def probe(self, stage: int) -> list[Trials]:
        """Return the training steps of the forgetting probe that opens the stage."""
        return []

    def support(self, tasks: tuple[int, ...], *moment: int | str) -> Trials | None:
        """Return trials of the support split for the agent to adapt to, if it is meta-tested."""
        return None


def spans(plan: Plan) -> list[range]:
    """Return, for each stage that the agent is told of, the plan's stage numbers within it."""
    n = len(plan.stages)
    if plan.announced or plan.restarts:
        return [range(number, number + 1) for number in range(1, n + 1)]
    return [range(1, n + 1)]


def stage_seen_by_agent(plan: Plan, span: range) -> Stage:
    """Return the one stage that the agent is told of while the plan's stages in `span` run."""
    stage = plan.stages[span[0] - 1]
    if plan.announced and not plan.restarts:
        return stage
    return Stage(1, stage.tasks, sum(plan.stages[k - 1].n_trials or 0 for k in span) or None, True)
