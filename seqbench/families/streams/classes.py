"""Dividing a data set's classes among tasks, and the three ways of labelling such a task."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Ints
from seqbench.errors import InputError, unknown
from seqbench.families.streams.options import SplitOptions
from seqbench.families.streams.tasks import StreamTask, TaskRequest


def classes_by_task(options: SplitOptions, classes: Sequence[str], seed: int) -> list[Ints]:
    """Return each task's class numbers. If they do not divide evenly, early tasks get one more."""
    if options.tasks > len(classes):
        raise InputError(f"{len(classes)} classes cannot be split into {options.tasks} tasks.")
    if options.order is None:
        order = KeyedRandom(seed, "classes").permutations(len(classes))
    elif options.order == "natural":
        order = np.arange(len(classes))
    else:
        order = np.array(_class_numbers(options.order, classes))
    return np.array_split(order, options.tasks)


def _class_numbers(order: list[str], classes: Sequence[str]) -> list[int]:
    """Read the entries as names, unless they are all numerals and not all of them are names."""
    numbers = {name: number for number, name in enumerate(classes)}
    if not numbers.keys() >= set(order) and all(each.isdecimal() for each in order):
        numbers = {str(number): number for number in range(len(classes))}
    for name, count in Counter(order).items():
        if name not in numbers:
            raise unknown("class in order:", name, numbers)
        if count > 1:
            raise InputError(f"order has the class {name} {count} times. Name each class once.")
    if missing := [name for name in numbers if name not in order]:
        raise InputError(
            f"order must name all {len(classes)} classes, and lacks {len(missing)} of them, such "
            f"as {missing[0]}."
        )
    return [numbers[name] for name in order]


def _own_classes(request: TaskRequest) -> Ints:
    return classes_by_task(request.options, request.classes, request.seed)[request.number - 1]


def with_their_labels(request: TaskRequest) -> StreamTask:
    """Return the images of the task's classes, with the labels that the data set gives them."""
    return StreamTask(np.isin(request.labels, _own_classes(request)))


def with_labels_from_zero(request: TaskRequest) -> StreamTask:
    """Return the images of the task's classes, labelled by each class's position in the task."""
    own, position = _own_classes(request), np.full(request.n_classes, -1)
    position[own] = np.arange(len(own))
    rows = np.flatnonzero(position[request.labels] >= 0)
    return StreamTask(rows, labels=position[request.labels[rows]])
