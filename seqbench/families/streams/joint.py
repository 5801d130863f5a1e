"""Joint training, the usual upper bound: the tasks of a stream, shuffled into a single stage."""

from seqbench.agent import Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Column, Plan, Trials
from seqbench.families.streams.plan import StreamPlan


class JointPlan(Plan):
    """Each epoch shows the trials of that epoch of every task, in one random order.

    A batch may mix task ids, so it is not answered before it is learned.
    """

    def __init__(self, stream: StreamPlan, seed: int) -> None:
        self._stream, self._seed = stream, seed
        n_trials = sum(stage.n_trials or 0 for stage in stream.stages)
        self.stages = [Stage(1, stream.order, n_trials, is_last=True)]

    def most_epochs(self, stage: int) -> int:
        """Return the number of epochs that each task has in the stream."""
        return self._stream.most_epochs(1)

    def epoch(self, stage: int, epoch: int) -> Trials:
        """Return the trials of all tasks, with the labels and task ids that the stream gives."""
        every = Trials.join([self._stream.epoch(own.number, epoch) for own in self._stream.stages])
        order = KeyedRandom(self._seed, "joint", epoch).permutations(len(every.ids))
        return Trials(every.ids[order], every.tasks[order], labels=every.take(order).labels)

    def column(self, split: str, stage: int, task: int) -> Column:
        """Return all held-out images of the tasks that have this id."""
        numbers = [own.number for own in self._stream.stages if own.tasks == (task,)]
        return self._stream.merged_column(split, numbers)

    def tests(self) -> list[Column]:
        """Return a column for each task of the stream."""
        return [self._stream.merged_column("test", [own.number]) for own in self._stream.stages]
