"""A data set in the one form that scenarios use."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seqbench.errors import InputError

SPLITS = ("train", "validation", "test")
ONE_TASK = ("class",)


@dataclass(frozen=True, eq=False)
class Split:
    """The images and the labels of one split of a data set.

    Args:
        pixels: The images as uint8, with shape [N, C, H, W] and 1 or 3 channels.
        labels: The class numbers, with shape [N, tasks]. For a single task, [N] also works.

    Raises:
        InputError: If an array has another type or shape.
    """

    pixels: NDArray[np.uint8]
    labels: NDArray[np.integer]

    def __post_init__(self) -> None:
        pixels, labels = np.ascontiguousarray(self.pixels), np.asarray(self.labels)
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
            raise InputError(
                f"A split's pixels are {pixels.dtype} of shape {list(pixels.shape)}. Give uint8 "
                "of shape [N, C, H, W], with 1 or 3 channels."
            )
        if labels.dtype.kind not in "iub" or labels.ndim > 2 or labels.shape[:1] != (len(pixels),):
            raise InputError(
                f"A split's labels are {labels.dtype} of shape {list(labels.shape)}. Give whole "
                f"numbers of shape [{len(pixels)}] or [{len(pixels)}, tasks]."
            )
        labels = labels.astype(np.int64) if labels.dtype in (bool, np.uint64) else labels
        object.__setattr__(self, "pixels", pixels)
        object.__setattr__(self, "labels", labels[:, None] if labels.ndim == 1 else labels)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.integer]) -> "Split":
        """Return a split with only these rows."""
        return Split(self.pixels[rows], self.labels[rows])


@dataclass(frozen=True)
class DataFacts:
    """What records and the leaderboard need to know about a data set."""

    fingerprint: str
    sizes: dict[str, int]
    classes: tuple[str, ...]
    tasks: tuple[str, ...]
    image_shape: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Data:
    """A data set: its splits, and the names of its classes and tasks.

    Args:
        splits: A `Split` for each of "train", "validation" and "test". Meta-testing also needs
            "support".
        classes: The names of the classes 0, 1 and so on.
        tasks: The name of the task in each column of the labels.
        fingerprint: A string that identifies the data in records. By default it is a hash of the
            pixels, the labels and any task names that were given.

    Raises:
        InputError: If a split is missing or empty, or does not match the other arguments.
    """

    splits: dict[str, Split]
    classes: tuple[str, ...]
    tasks: tuple[str, ...] = ONE_TASK
    fingerprint: str = ""

    def __post_init__(self) -> None:
        for field in ("classes", "tasks"):
            object.__setattr__(self, field, tuple(map(str, getattr(self, field))))
        for name in SPLITS:
            if not (isinstance(self.splits.get(name), Split) and len(self.splits[name])):
                raise InputError(f"The data has no {name} images. Give a Split for {name!r}.")
        for name, split in self.splits.items():
            if split.pixels.shape[1:] != self.splits["train"].pixels.shape[1:]:
                raise InputError(f"The {name} images must have the training images' shape.")
            if split.labels.shape[1] != len(self.tasks):
                raise InputError(f"The {name} labels need a column for each of {self.tasks}.")
            if split.labels.min() < 0 or split.labels.max() >= len(self.classes):
                raise InputError(f"The {name} labels must be from 0 to {len(self.classes) - 1}.")
        if not self.fingerprint:
            object.__setattr__(self, "fingerprint", self._hash())

    def _hash(self) -> str:
        digest = hashlib.sha256()
        for name in (*SPLITS, *sorted(self.splits.keys() - SPLITS)):
            split = self.splits[name]
            digest.update(repr(split.pixels.shape).encode())
            digest.update(split.pixels.data)
            digest.update(split.labels.astype("<i8").tobytes())
        if self.tasks != ONE_TASK:  # an option such as `order` refers to them
            digest.update(ascii(self.tasks).encode())
        return digest.hexdigest()

    @property
    def facts(self) -> DataFacts:
        """The fingerprint, the sizes, the names and the image shape, without the images."""
        sizes = {name: len(split) for name, split in self.splits.items()}
        _, channels, height, width = self.splits["train"].pixels.shape
        shape = (channels, height, width)
        return DataFacts(self.fingerprint, sizes, self.classes, self.tasks, shape)

    @cached_property
    def moments(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and standard deviation over the first 1,000 training images."""
        levels = np.arange(256) / 255
        means, deviations = [], []
        for channel in self.splits["train"].pixels[:1000].swapaxes(0, 1):
            counts = sum(np.bincount(image.ravel(), minlength=256) for image in channel)
            mean = np.average(levels, weights=counts)
            deviation = np.sqrt(np.average((levels - mean) ** 2, weights=counts))
            means.append(round(float(mean), 3))
            deviations.append(max(round(float(deviation), 3), 0.001))
        return tuple(means), tuple(deviations)
