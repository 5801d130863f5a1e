"""A stage's trials, for the agent to look at again when the stage ends."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from seqbench.agent import Batch
from seqbench.engine.batches import BatchMaker
from seqbench.engine.plan import Ints, Plan, Trials, batch_slices
from seqbench.errors import InputError
from seqbench.records.observations import StageLog


class Shown:
    """Iterating gives the stage's batches again, in their order. The record counts every trial
    that is looked at. It can be used only during `end_stage`: keep the batches, not this object.
    """

    def __init__(
        self, plan: Plan, batches: BatchMaker, stage: int, log: StageLog, batch_size: int
    ) -> None:
        self._plan, self._batches, self._stage, self._log = plan, batches, stage, log
        self._batch_size, self._open = batch_size, True

    @property
    def n_trials(self) -> int:
        return self._log.trials

    def __iter__(self) -> Iterator[Batch]:
        for trials in self._epochs():
            parts = batch_slices(len(trials.ids), self._batch_size)
            for batch in self._batches.batches(trials, parts, self._plan.transform(self._stage)):
                yield self._counted(batch)

    def take(self, positions: Sequence[int] | Ints) -> Batch:
        """The trials at these positions, from 0 to `n_trials` - 1, in the order first shown."""
        at = np.asarray(positions, np.int64).reshape(-1)
        if not len(at) or at.min() < 0 or at.max() >= self.n_trials:
            raise InputError(f"`shown.take` needs positions from 0 to {self.n_trials - 1}.")
        trials = self._all.singles(at)
        return self._counted(self._batches.batch(trials, self._plan.transform(self._stage)))

    def close(self) -> None:
        self._open = False

    def _epochs(self) -> Iterator[Trials]:
        return (self._plan.epoch(self._stage, e + 1) for e in range(len(self._log.checks)))

    @cached_property
    def _all(self) -> Trials:
        return Trials.join(list(self._epochs()))

    def _counted(self, batch: Batch) -> Batch:
        if not self._open:
            raise InputError(
                "`shown` was used after its `end_stage` returned. Keep the batches that you need."
            )
        self._log.revisits += len(batch)
        return batch
