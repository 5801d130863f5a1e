"""A data set in the one form that scenarios use."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Split:
    pixels: NDArray[np.uint8]  # [N, C, H, W]
    labels: NDArray[np.integer]  # [N, tasks]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.integer]) -> "Split":
        return Split(np.ascontiguousarray(self.pixels[rows]), self.labels[rows])


@dataclass(frozen=True, eq=False)
class Data:
    splits: dict[str, Split]  # train, validation, test, and support where meta-testing needs it
    classes: tuple[str, ...]
    fingerprint: str

    @cached_property
    def moments(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Mean and standard deviation of each channel, over the first 1,000 training images."""
        levels = np.arange(256) / 255
        means, deviations = [], []
        for channel in self.splits["train"].pixels[:1000].swapaxes(0, 1):
            counts = sum(np.bincount(image.ravel(), minlength=256) for image in channel)
            mean = np.average(levels, weights=counts)
            deviation = np.sqrt(np.average((levels - mean) ** 2, weights=counts))
            means.append(round(float(mean), 3))
            deviations.append(max(round(float(deviation), 3), 0.001))
        return tuple(means), tuple(deviations)


def fingerprinted(splits: dict[str, Split], classes: tuple[str, ...]) -> Data:
    """Data that was not rendered here, and so is known by its pixels and labels."""
    digest = hashlib.sha256()
    for split in splits.values():
        digest.update(repr(split.pixels.shape).encode())
        digest.update(split.pixels.data)
        digest.update(split.labels.astype("<i8").tobytes())
    return Data(splits, classes, digest.hexdigest())
