"""A stage's trials, for the agent to look at again when the stage ends."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from seqbench.agent import Batch
from seqbench.engine.batches import BatchMaker
from seqbench.engine.plan import Ints, Plan, Trials, batch_slices
from seqbench.errors import InputError
from seqbench.records.observations import StageLog

_EPOCHS_KEPT = 256  # for an agent that takes one trial at a time


class Shown:
    """The training examples of a stage, for the agent to look at again in `end_stage`.

    Iterating gives the stage's batches in their order. The record counts every trial that is looked
    at. This object works only during `end_stage`, so keep the batches that you need.
    """

    def __init__(
        self,
        plan: Plan,
        batches: BatchMaker,
        logs: dict[int, StageLog],
        batch_size: int,
        task: int | None = None,
    ) -> None:
        """Offer the stages in `logs`, by their numbers, which the agent knows as one stage."""
        self._plan, self._batches, self._logs = plan, batches, logs
        self._batch_size, self._task, self._open = batch_size, task, True
        self._transform, self._log = plan.transform(max(logs)), logs[max(logs)]
        self._epoch = lru_cache(_EPOCHS_KEPT)(self._own_trials)

    @property
    def n_trials(self) -> int:
        """The number of trials that the stage showed."""
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Batch]:
        for stage, epoch in self._epochs:
            trials = self._plan.epoch(stage, epoch)
            parts = batch_slices(len(trials.ids), self._batch_size)
            for batch in self._batches.batches(trials, parts, self._transform):
                own = batch if self._task is None else batch.take(batch.tasks == self._task)
                if len(own):
                    yield self._counted(own)

    def take(self, positions: Sequence[int] | Ints) -> Batch:
        """Return the trials at these positions, which count from 0 in the order first shown."""
        at = np.asarray(positions, np.int64).reshape(-1)
        if not len(at) or at.min() < 0 or at.max() >= self.n_trials:
            raise InputError(f"`shown.take` needs positions from 0 to {self.n_trials - 1}.")
        epochs = np.searchsorted(self._starts, at, "right") - 1
        parts = [
            self._epoch(*self._epochs[e]).singles(at[epochs == e] - self._starts[e])
            for e in np.unique(epochs)
        ]
        trials = Trials.join(parts).take(np.argsort(np.argsort(epochs, kind="stable")))
        return self._counted(self._batches.batch(trials, self._transform))

    def of_task(self, task: int) -> "Shown":
        """Return the same with only one task's trials."""
        return Shown(self._plan, self._batches, self._logs, self._batch_size, task)

    def close(self) -> None:
        """Refuse any further use. The run calls this when `end_stage` has returned."""
        self._open = False

    def _own_trials(self, stage: int, epoch: int) -> Trials:
        trials = self._plan.epoch(stage, epoch)
        if self._task is None:
            return trials
        return trials.singles(np.flatnonzero(trials.tasks == self._task))

    @cached_property
    def _epochs(self) -> list[tuple[int, int]]:
        return [(k, e + 1) for k, log in self._logs.items() for e in range(len(log.checks))]

    @cached_property
    def _starts(self) -> Ints:
        def counts(log: StageLog) -> list[int]:
            own = [n for n, task in enumerate(log.tasks) if self._task in (None, task)]
            return [0, *(sum(check.trials[n] for n in own) for check in log.checks)]

        so_far = map(counts, self._logs.values())
        return np.cumsum([0, *(n for each in so_far for n in np.diff(each))])

    def _counted(self, batch: Batch) -> Batch:
        if not self._open:
            raise InputError(
                "`shown` was used after its `end_stage` returned. Keep the batches that you need."
            )
        self._log.revisits += len(batch)
        return batch
