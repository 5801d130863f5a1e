"""A scenario as an Avalanche benchmark. Results on these streams are not ranked."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
from avalanche.benchmarks.scenarios import CLScenario, DatasetExperience, SequenceCLStream
from avalanche.benchmarks.utils import DataAttribute
from avalanche.benchmarks.utils.classification_dataset import (
    TaskAwareSupervisedClassificationDataset,
)
from avalanche.benchmarks.utils.flat_data import ConstantSequence
from torch import Tensor
from torch.utils.data import Dataset

from seqbench.adapters.datasets import dataset_of, has_images
from seqbench.engine.batches import BatchMaker
from seqbench.engine.plan import spans
from seqbench.engine.scenario import Scenario, checked_seed
from seqbench.registry import as_scenario


class _Pairs(Dataset[tuple[Tensor, int]]):
    """Pairs of an image and its label. Avalanche appends the task label itself."""

    def __init__(self, image: Callable[[int], Tensor], targets: Sequence[int]) -> None:
        self._image, self._targets = image, targets

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._image(int(index)), self._targets[index]


def experience(
    number: int, image: Callable[[int], Tensor], targets: list[int], tasks: list[int]
) -> Any:
    """Return experience `number`, from 0, with the attributes that strategies and metrics read."""
    # As in Avalanche's own benchmarks; its concatenation fails on a list beside a constant.
    labels = tasks if len(set(tasks)) > 1 else ConstantSequence(tasks[0], len(tasks))
    attributes = [
        DataAttribute(targets, "targets"),
        DataAttribute(labels, "targets_task_labels", use_in_getitem=True),
    ]
    dataset = TaskAwareSupervisedClassificationDataset(
        [_Pairs(image, targets)], data_attributes=attributes
    )
    made = DatasetExperience(dataset=dataset, current_experience=number)
    made.classes_in_this_experience = sorted(set(targets))
    made.task_labels = sorted(set(tasks))
    if len(made.task_labels) == 1:
        made.task_label = made.task_labels[0]
    return made


class _Stream(SequenceCLStream[Any]):
    """Makes an experience when it is asked for, so that a benchmark may have thousands."""

    def __init__(self, name: str, benchmark: "_Benchmark", make: Callable[[int], Any]) -> None:
        super().__init__(name, benchmark, set_stream_info=False)
        self._make = make

    def _full_length(self) -> int:
        return self.benchmark.n_experiences

    def _make_experience(self, index: int) -> Any:
        index = range(self._full_length())[index]  # Avalanche passes a negative one on
        made, benchmark = self._make(index), self.benchmark
        made.current_experience, made.origin_stream = index, self
        made.benchmark, made.previous_classes = benchmark, sorted(benchmark.classes_before(index))
        seen = {*made.previous_classes, *made.classes_in_this_experience}
        made.classes_seen_so_far = sorted(seen)
        made.future_classes = sorted(benchmark.classes_before(benchmark.n_experiences) - seen)
        return made


class _Benchmark(CLScenario[_Stream]):
    """A benchmark with the attributes that strategies and metrics read on Avalanche's own."""

    def __init__(
        self, makers: dict[str, Callable[[int], Any]], n_experiences: int, n_classes: int
    ) -> None:
        self.n_experiences, self.n_classes, self._makers = n_experiences, n_classes, makers
        self._first = next(iter(makers))
        self._seen: list[set[int]] = [set()]
        super().__init__([_Stream(name, self, make) for name, make in makers.items()])

    def classes_before(self, index: int) -> set[int]:
        while len(self._seen) <= index and len(self._seen[-1]) < self.n_classes:
            added = self._makers[self._first](len(self._seen) - 1).classes_in_this_experience
            self._seen.append(self._seen[-1] | set(added))
        return self._seen[min(index, len(self._seen) - 1)]

    def _of_each(self, name: str, attribute: str) -> list[Any]:
        return [getattr(self._makers[name](k), attribute) for k in range(self.n_experiences)]

    @cached_property
    def task_labels(self) -> list[list[int]]:
        return self._of_each(self._first, "task_labels")

    @cached_property
    def classes_in_experience(self) -> dict[str, list[set[int]]]:
        return {
            name: [*map(set, self._of_each(name, "classes_in_this_experience"))]
            for name in self._makers
        }

    @cached_property
    def n_classes_per_exp(self) -> list[int]:
        return [*map(len, self.classes_in_experience[self._first])]

    @cached_property
    def classes_order(self) -> list[int]:
        return [label for each in self.classes_in_experience[self._first] for label in sorted(each)]

    def describe_split(self, originals: list[list[int]]) -> None:
        """Add the lists of Avalanche's `nc_benchmark`, given each experience's original classes."""
        self.classes_order_original_ids = [label for own in originals for label in own]
        self.original_classes_in_exp = [*map(set, originals)]
        if self.n_classes == len(self.classes_order_original_ids):
            self.classes_order = self.classes_order_original_ids
        else:  # each task numbers its classes from zero
            self.classes_order = [label for own in originals for label in range(len(own))]
        pairs = sorted(zip(self.classes_order_original_ids, self.classes_order, strict=True))
        self.class_mapping = [label for _, label in pairs]
        self.n_classes = len(pairs)


def stream(name: str, experiences: list[Any], n_classes: int) -> Any:
    """Return these experiences as the only stream of a benchmark."""
    return _Benchmark({name: experiences.__getitem__}, len(experiences), n_classes).streams[name]


def _of_stage(scenario: Scenario, seed: int, tasks_in_order: bool, split: str, index: int) -> Any:
    plan = _plan(scenario, seed)
    data = dataset_of(scenario, plan, index + 1, split)
    places = {task: plan.order.index(task) if tasks_in_order else task for task in set(data.tasks)}
    return experience(index, data.image, data.targets, [places[task] for task in data.tasks])


_plan = lru_cache(2)(Scenario.plan)


def benchmark(scenario: Scenario | str, seed: int = 0, *, tasks_in_order: bool = False) -> Any:
    """Return a benchmark with `train_stream`, `valid_stream`, `test_stream` and `spec`.

    Each stream has one experience per stage, which holds that stage's `seqbench.stage_dataset` and
    is made when it is asked for. A split on which the tasks have no images has no stream.

    Args:
        scenario: A scenario, or its id.
        seed: The seed, which decides the order of the tasks and of their examples.
        tasks_in_order: Label the tasks 0, 1, 2, … as they are met, in place of their ids. PackNet
            and progressive networks need that.
    """
    scenario = as_scenario(scenario)
    plan = _plan(scenario, checked_seed(seed))
    makers: dict[str, Any] = {
        name: partial(_of_stage, scenario, seed, tasks_in_order, split)
        for name, split in {"train": "train", "valid": "validation", "test": "test"}.items()
        if has_images(plan, split)
    }
    made = _Benchmark(makers, len(spans(plan)), len(scenario.loaded_facts.classes))
    made.spec = BatchMaker(scenario, torch.device("cpu")).spec
    if originals := plan.classes_by_stage():
        made.describe_split(originals)
    return made
