"""The plans of the streams that divide classes among tasks: in sequence, or all together."""

from seqbench.agent import Stage
from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Column, Plan, Trials
from seqbench.families.streams.classes import classes_by_task
from seqbench.families.streams.plan import StreamPlan


class SplitPlan(StreamPlan):
    """A stream of disjoint sets of classes, in which each task ends with a test of all so far."""

    always_retests = True

    def classes_by_stage(self) -> list[list[int]]:
        """Return the data set's classes that each task has, in their order."""
        names = self._scenario.source_facts.classes
        return [own.tolist() for own in classes_by_task(self._rules, names, self._seed)]


class JointPlan(Plan):
    """Joint training, the usual upper bound: the tasks of a stream, shuffled into one stage.

    Each epoch has the trials of that epoch of every task. A batch may mix task ids, so it is not
    answered before it is learned.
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
        mixed = every.take(KeyedRandom(self._seed, "joint", epoch).permutations(len(every.ids)))
        return Trials(mixed.ids, mixed.tasks, labels=mixed.labels)

    def column(self, split: str, stage: int, task: int) -> Column:
        """Return all held-out images of the tasks that have this id."""
        numbers = [own.number for own in self._stream.stages if own.tasks == (task,)]
        return self._stream.merged_column(split, numbers)

    def tests(self) -> list[Column]:
        """Return a column for each task of the stream."""
        return [self._stream.merged_column("test", [own.number]) for own in self._stream.stages]
