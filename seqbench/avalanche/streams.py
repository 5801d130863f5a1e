"""A scenario as an Avalanche benchmark. Results on these streams are not ranked."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from avalanche.benchmarks.scenarios import CLScenario, DatasetExperience, EagerCLStream
from avalanche.benchmarks.utils import DataAttribute
from avalanche.benchmarks.utils.classification_dataset import (
    TaskAwareSupervisedClassificationDataset,
)
from avalanche.benchmarks.utils.flat_data import ConstantSequence
from torch import Tensor
from torch.utils.data import Dataset

from seqbench.adapters.datasets import StageDataset, stage_dataset
from seqbench.engine.batches import BatchMaker
from seqbench.engine.scenario import Scenario
from seqbench.registry import as_scenario


class _Pairs(Dataset[tuple[Tensor, int]]):
    """Avalanche appends the task label itself."""

    def __init__(self, image: Callable[[int], Tensor], targets: Sequence[int]) -> None:
        self._image, self._targets = image, targets

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._image(int(index)), self._targets[index]


def experience(
    number: int, image: Callable[[int], Tensor], targets: list[int], tasks: list[int]
) -> Any:
    """An experience, counted from 0, with the attributes that strategies and metrics look for."""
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


def stream(name: str, experiences: list[Any], n_classes: int | None = None) -> Any:
    """With `n_classes`, the stream is that of a benchmark of its own."""
    every = {label for each in experiences for label in each.classes_in_this_experience}
    seen: set[int] = set()
    for each in experiences:
        each.previous_classes = sorted(seen)
        seen |= set(each.classes_in_this_experience)
        each.classes_seen_so_far, each.future_classes = sorted(seen), sorted(every - seen)
    made = EagerCLStream(name, experiences)
    if n_classes:
        _joined([made], n_classes)
    return made


def _joined(streams: list[Any], n_classes: int) -> Any:
    """A benchmark with what strategies and metrics look for on Avalanche's own."""
    made, first = CLScenario(streams), list(streams[0])
    made.n_experiences, made.n_classes = len(first), n_classes
    made.task_labels = [each.task_labels for each in first]
    made.classes_in_experience = {
        own.name: [set(each.classes_in_this_experience) for each in own] for own in streams
    }
    made.n_classes_per_exp = [len(each.classes_in_this_experience) for each in first]
    made.classes_order = [label for each in first for label in each.classes_in_this_experience]
    for own in streams:
        own.benchmark = made
        for each in own:
            each.benchmark = made
    return made


def benchmark(scenario: Scenario | str, seed: int = 0, *, tasks_in_order: bool = False) -> Any:
    """A benchmark with `train_stream`, `valid_stream` and `test_stream`, and the agents' `spec`.

    Each stream has one experience per stage, which holds that stage's `seqbench.stage_dataset`.

    Args:
        tasks_in_order: label the tasks 0, 1, 2, … as they are met, in place of their ids. PackNet
            and progressive networks need that.
    """
    scenario = as_scenario(scenario)
    plan = scenario.plan(seed)
    labels = {task: place if tasks_in_order else task for place, task in enumerate(plan.order)}

    def of(stage: int, split: str) -> Any:
        data: StageDataset = stage_dataset(scenario, stage + 1, split, seed)
        return experience(stage, data.image, data.targets, [labels[task] for task in data.tasks])

    splits = {"train": "train", "valid": "validation", "test": "test"}
    stages = range(len(plan.stages))
    streams = [stream(name, [of(k, split) for k in stages]) for name, split in splits.items()]
    made = _joined(streams, len(scenario.data.classes))
    made.spec = BatchMaker(scenario, torch.device("cpu")).spec
    return made
