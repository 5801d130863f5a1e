"""The plans of mastery, simultaneous training and retention."""

import numpy as np

from seqbench.agent import Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes.features import FEATURES
from seqbench.engine.plan import Column, Ints, Outcome, Plan, Trials, batch_slices
from seqbench.families.mastery.curricula import allocate
from seqbench.families.mastery.options import (
    CriterionOptions,
    EpochOptions,
    MasteryOptions,
    RetentionOptions,
)
from seqbench.families.mastery.orders import task_order
from seqbench.records.observations import Check

PROBE_STEPS = 30


class _MultiTaskPlan(Plan):
    """A plan whose tests score all the tasks of the order, even those that no stage reaches."""

    options: EpochOptions
    seed: int

    @property
    def agent_per_task(self) -> bool:  # type: ignore[override]
        return self.options.control == "scratch"

    def images_for(self, tasks: Ints, split: str, *key: int | str) -> Ints:
        """Return an image for each trial, from a shuffle of the split that repeats if needed."""
        shuffled = KeyedRandom(self.seed, *key).permutations(self.options.sizes[split])
        return np.resize(shuffled, len(tasks))

    def tests(self) -> list[Column]:
        return [self.column("test", len(self.stages), task) for task in self.order]


class _CriterionPlan(_MultiTaskPlan):
    """A plan whose stages end when all their tasks exceed the criterion in one validation."""

    options: CriterionOptions

    def most_epochs(self, stage: int) -> int:
        return self.options.max_epochs

    def outcome(self, stage: int, checks: list[Check]) -> Outcome:
        if checks and all(checks[-1].validation.exceeds(self.options.criterion)):
            return "done"
        return "censored" if len(checks) >= self.most_epochs(stage) else "continue"

    def support(self, tasks: tuple[int, ...], *moment: int | str) -> Trials | None:
        if not (self.options.meta_test and tasks):
            return None
        dealt = np.resize(np.array(tasks, np.int64), self.options.support_size)
        return Trials(self.images_for(dealt, "support", "support", *moment), dealt)


class MasteryPlan(_CriterionPlan):
    """Each stage adds a task, and the curriculum divides every epoch among the tasks so far."""

    options: MasteryOptions

    def __init__(self, options: MasteryOptions, order: tuple[int, ...], seed: int) -> None:
        self.options, self.order, self.seed = options, order, seed
        last = min(options.stages, len(order))
        self.stages = [Stage(k, order[:k], None, k == last) for k in range(1, last + 1)]

    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return an epoch's trials, shuffled so that every batch has its share of each task."""
        shares = allocate(self.options.curriculum, stage, self.options.epoch_size)
        by_task = np.repeat(np.array(self.order[:stage], np.int64), shares)
        # Dealing the sorted trials out like cards gives each batch its share of each task.
        count = len(batch_slices(len(by_task), self.options.batch_size))
        stream = KeyedRandom(self.seed, "batches", stage, epoch)
        hands = [by_task[hand::count] for hand in stream.permutations(count)]
        hands.sort(key=len, reverse=True)
        tasks = np.concatenate([hand[stream.permutations(len(hand))] for hand in hands])
        return Trials(self.images_for(tasks, "train", "deal", stage, epoch), tasks)

    def resting(self, stage: int, checks: list[Check]) -> set[int]:
        """Return the earlier tasks that are still mastered.

        An earlier task has only a few trials in each batch. Training a finished network on so few
        makes it fall below the criterion, which would prolong the stages and weaken the control.
        """
        mastered = [check.validation.exceeds(self.options.criterion) for check in checks]
        earlier = enumerate(self.order[: stage - 1])
        return {task for column, task in earlier if all(each[column] for each in mastered)}

    def probe(self, stage: int) -> list[Trials]:
        """Return the probe's steps, which train a copy of the agent on the new task alone."""
        if not self.options.probe or stage == 1:
            return []
        task = np.array(self.order[stage - 1])
        ids = self.images_for(
            task.repeat(PROBE_STEPS * self.options.probe_step), "train", "probe", stage
        )
        return [Trials(step, task) for step in ids.reshape(PROBE_STEPS, -1)]


class SimultaneousPlan(_CriterionPlan):
    """One stage, in which every image is a trial for every task."""

    with_auc = True

    def __init__(self, options: CriterionOptions, dimension: str, seed: int) -> None:
        self.options, self.seed = options, seed
        tasks = range(len(FEATURES)) if dimension == "All" else task_order(dimension, seed)
        self.order = tuple(sorted(tasks))
        self.stages = [Stage(1, self.order, None, True)]

    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return an epoch's images, each paired with every task."""
        tasks = np.tile(np.array(self.order, np.int64), (self.options.epoch_size, 1))
        return Trials(self.images_for(tasks, "train", "deal", stage, epoch), tasks)


class RetentionPlan(_MultiTaskPlan):
    """Each stage shows its new task alone, for a fixed number of trials."""

    options: RetentionOptions

    def __init__(self, options: RetentionOptions, order: tuple[int, ...], seed: int) -> None:
        self.options, self.order, self.seed = options, order, seed
        self.stages = [
            Stage(k, (self.order[k - 1],), options.epochs * options.epoch_size, k == options.stages)
            for k in range(1, options.stages + 1)
        ]

    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return an epoch of trials of the stage's new task."""
        tasks = np.full(self.options.epoch_size, self.order[stage - 1], np.int64)
        return Trials(self.images_for(tasks, "train", "deal", stage, epoch), tasks)

    def most_epochs(self, stage: int) -> int:
        """Return the fixed number of epochs in a stage."""
        return self.options.epochs

    def checked(self, stage: int) -> tuple[int, ...]:
        """Return all the tasks so far, since the earlier ones are validated too."""
        return self.order[:stage]
