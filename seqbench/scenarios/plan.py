"""The rules of one run, as arithmetic on image numbers: no pixels, no torch and no agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from seqbench.agent import Stage
from seqbench.data.severity import CLEAN, Severity
from seqbench.records.observations import Check

Ints = NDArray[np.int64]
Outcome = Literal["continue", "done", "censored"]


@dataclass(frozen=True)
class Trials:
    """M images in the order shown, each of which is a trial for K tasks."""

    ids: Ints  # [M]
    tasks: Ints  # [M, K]
    offsets: Ints | None = None  # [M, 2], where images are shifted

    def take(self, rows: Ints | slice) -> "Trials":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Trials(self.ids[rows], self.tasks[rows], offsets)

    def singles(self, positions: Ints) -> "Trials":
        """The trials at these positions of all M times K, each with an image of its own."""
        rows, columns = np.divmod(positions, self.tasks.shape[1])
        return replace(self.take(rows), tasks=self.tasks[rows, columns, None])

    def added_to(self, spent: list[int] | None, tasks: list[int]) -> list[int]:
        """Each task's count of trials, once these have been shown."""
        counts = np.bincount(self.tasks.ravel(), minlength=max(tasks) + 1)[tasks]
        return (counts + (spent or 0)).tolist()

    @staticmethod
    def join(parts: list["Trials"]) -> "Trials":
        offsets = [part.offsets for part in parts if part.offsets is not None]
        return Trials(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.tasks for part in parts]),
            np.concatenate(offsets) if offsets else None,
        )


def batch_slices(n: int, batch_size: int) -> list[slice]:
    """The fewest batches that hold n images, as equal as can be, so that none is a tiny rest."""
    count = -(-n // batch_size)
    size, larger = divmod(n, count)
    return [slice(*ends) for ends in pairwise(i * size + min(i, larger) for i in range(count + 1))]


class Plan(ABC):
    """Stages and epochs count from 1. Every method is a pure function of its arguments."""

    order: tuple[int, ...]  # the tasks of every test
    stages: list[Stage]
    with_auc = False

    @abstractmethod
    def epoch(self, stage: int, epoch: int) -> Trials: ...

    @abstractmethod
    def most_epochs(self, stage: int) -> int: ...

    def outcome(self, stage: int, checks: list[Check]) -> Outcome:
        """What follows these checks of the stage."""
        return "done" if len(checks) >= self.most_epochs(stage) else "continue"

    def checked(self, stage: int) -> tuple[int, ...]:
        return self.stages[stage - 1].tasks

    def severity(self, stage: int) -> Severity:
        return CLEAN

    def test_severities(self) -> list[Severity]:
        """A test scores `order` at each of these."""
        return [CLEAN]

    def tests_at_checks(self, stage: int) -> bool:
        return False

    def probe(self, stage: int) -> list[Trials]:
        """The steps of the forgetting probe that opens the stage."""
        return []

    def support(self, tasks: tuple[int, ...], *moment: int | str) -> Trials | None:
        """Trials from the support pool for the agent to adapt to, if the run is meta-tested."""
        return None
