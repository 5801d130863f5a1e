"""What a kind of stream is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqbench.data.keyed import KeyedRandom
from seqbench.engine.plan import Ints, Transform
from seqbench.errors import InputError


@dataclass(frozen=True, eq=False)
class TaskRequest:
    """Asks a stream's function for one task's images in one split.

    Args:
        seed: The seed of the run.
        number: The number of the task, from 1.
        split: "train", "validation" or "test".
        labels: The class that the data set gives each image of the split.
        n_classes: The number of classes in the data set.
        image_shape: The channels, height and width of an image.
        options: The options of the scenario.
        classes: The names of the data set's classes.
    """

    seed: int
    number: int
    split: str
    labels: Ints = field(repr=False)
    n_classes: int
    image_shape: tuple[int, int, int]
    options: Any = field(repr=False)
    classes: tuple[str, ...] = field(default=(), repr=False)

    def random(self, *key: int | str) -> KeyedRandom:
        """Return a generator that depends on the seed, the task and the key, but not the split."""
        return KeyedRandom(self.seed, "task", self.number, *key)


@dataclass(frozen=True, eq=False)
class StreamTask:
    """Some images of a split, their labels, and perhaps a transformation.

    Args:
        rows: The rows of the split that the task uses, each at most once. By default all.
        labels: A label for each row. By default those of the data set.
        transform: A function of images [N, C, H, W] in 0..1, and of their `draws` if given.
        draws: Whole numbers [rows, D] for the transformation, with the same D in every task.
    """

    rows: ArrayLike | None = None
    labels: ArrayLike | None = None
    transform: Transform | None = None
    draws: ArrayLike | None = None


Kind = Callable[[TaskRequest], StreamTask | None]
"""A kind of stream. It gives None for a held-out split in which its tasks have no images."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A `StreamTask` with nothing left out. Each row of `draws` begins with the task's number."""

    rows: Ints
    labels: Ints
    draws: Ints
    transform: Transform | None


def examples(kind: Kind, request: TaskRequest, n_outputs: int) -> Examples | None:
    """Ask a stream's function for a task, check its answer, and fill in the defaults."""
    task, n = kind(request), len(request.labels)
    where = f"Task {request.number} of the stream"
    if task is None and request.split != "train":
        return None
    if not isinstance(task, StreamTask):
        raise InputError(f"{where} is a {type(task).__name__}. Return a seqbench.StreamTask.")

    rows = np.arange(n) if task.rows is None else np.asarray(task.rows)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise InputError(f"{where} has no {request.split} image. Raise {request.split}_size.")
    if not (_are_below(rows, n) and np.bincount(rows).max() == 1):
        raise InputError(f"{where} needs rows from 0 to {n - 1}, each at most once.")
    labels = request.labels[rows] if task.labels is None else np.asarray(task.labels)
    labels = labels.astype(np.int64) if labels.dtype == bool else labels
    if labels.shape != rows.shape or not _are_below(labels, n_outputs):
        raise InputError(
            f"{where} needs a label from 0 to {n_outputs - 1} for each of its {len(rows)} rows."
        )
    draws = np.empty((len(rows), 0), int) if task.draws is None else np.asarray(task.draws)
    if draws.ndim != 2 or len(draws) != len(rows) or draws.dtype.kind not in "iu":
        raise InputError(f"{where} needs draws of whole numbers, of shape [{len(rows)}, D].")
    numbered = np.insert(draws.astype(np.int64), 0, request.number, axis=1)
    return Examples(rows.astype(np.int64), labels.astype(np.int64), numbered, task.transform)


def _are_below(values: np.ndarray, limit: int) -> bool:
    return (
        values.ndim == 1 and values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < limit
    )
