"""The three protocols on rendered scenes: mastery, simultaneous training and retention."""

import numpy as np

from seqbench.agent import Stage
from seqbench.data.streams import Stream
from seqbench.features import FEATURES
from seqbench.records.observations import Check
from seqbench.scenarios.curricula import allocate
from seqbench.scenarios.options import CriterionOptions, MasteryOptions, RetentionOptions
from seqbench.scenarios.orders import task_order
from seqbench.scenarios.plan import Ints, Outcome, Plan, Trials, batch_slices

PROBE_STEPS = 30


def _deal(seed: int, stage: int, epoch: int, train_size: int, n: int) -> Ints:
    return Stream(seed, "deal", stage, epoch).permutations(train_size)[:n].copy()


class _ToCriterion(Plan):
    """A stage ends when all its tasks exceed the criterion at the same check."""

    options: CriterionOptions
    seed: int

    def most_epochs(self, stage: int) -> int:
        return self.options.max_epochs

    def outcome(self, stage: int, checks: list[Check]) -> Outcome:
        if checks and all(checks[-1].validation.exceeds(self.options.criterion)):
            return "done"
        return "censored" if len(checks) >= self.most_epochs(stage) else "continue"

    def support(self, tasks: tuple[int, ...], *moment: int | str) -> Trials | None:
        if not (self.options.meta_test and tasks):
            return None
        ids = Stream(self.seed, "support", *moment).permutations(self.options.support_size)
        return Trials(ids, np.resize(np.array(tasks, np.int64), len(ids))[:, None])


class Mastery(_ToCriterion):
    """Each stage adds a task, and the curriculum divides every epoch among the tasks so far."""

    options: MasteryOptions

    def __init__(self, dimension: str, options: MasteryOptions, seed: int) -> None:
        self.options, self.seed = options, seed
        self.order = task_order(dimension, seed)
        self.stages = [
            Stage(k, self.order[:k], None, k == options.stages)
            for k in range(1, options.stages + 1)
        ]

    def epoch(self, stage: int, epoch: int) -> Trials:
        shares = allocate(self.options.curriculum, stage, self.options.epoch_size)
        by_task = np.repeat(np.array(self.order[:stage], np.int64), shares)
        # Dealing the sorted trials out like cards gives each batch its share of each task.
        count = len(batch_slices(len(by_task), self.options.batch_size))
        stream = Stream(self.seed, "batches", stage, epoch)
        hands = [by_task[hand::count] for hand in stream.permutations(count)]
        hands.sort(key=len, reverse=True)
        tasks = np.concatenate([hand[stream.permutations(len(hand))] for hand in hands])
        ids = _deal(self.seed, stage, epoch, self.options.train_size, len(tasks))
        return Trials(ids, tasks[:, None])

    def probe(self, stage: int) -> list[Trials]:
        if not self.options.probe or stage == 1:
            return []
        step = self.options.probe_step
        ids = Stream(self.seed, "probe", stage).permutations(self.options.train_size)
        tasks = np.full((step, 1), self.order[stage - 1], np.int64)
        return [Trials(row, tasks) for row in np.resize(ids, (PROBE_STEPS, step))]


class Simultaneous(_ToCriterion):
    """One stage, in which every image is a trial for every task."""

    with_auc = True

    def __init__(self, dimension: str, options: CriterionOptions, seed: int) -> None:
        self.options, self.seed = options, seed
        tasks = range(len(FEATURES)) if dimension == "All" else task_order(dimension, seed)
        self.order = tuple(sorted(tasks))
        self.stages = [Stage(1, self.order, None, True)]

    def epoch(self, stage: int, epoch: int) -> Trials:
        ids = _deal(self.seed, stage, epoch, self.options.train_size, self.options.epoch_size)
        return Trials(ids, np.tile(np.array(self.order, np.int64), (len(ids), 1)))


class Retention(Plan):
    """Each stage shows its new task alone, for a fixed number of trials."""

    def __init__(self, dimension: str, options: RetentionOptions, seed: int) -> None:
        self.options, self.seed = options, seed
        self.order = task_order(dimension, seed)
        self.stages = [
            Stage(k, (self.order[k - 1],), options.epochs * options.epoch_size, k == options.stages)
            for k in range(1, options.stages + 1)
        ]

    def epoch(self, stage: int, epoch: int) -> Trials:
        ids = _deal(self.seed, stage, epoch, self.options.train_size, self.options.epoch_size)
        return Trials(ids, np.full((len(ids), 1), self.order[stage - 1], np.int64))

    def most_epochs(self, stage: int) -> int:
        return self.options.epochs

    def checked(self, stage: int) -> tuple[int, ...]:
        return self.order[:stage]
