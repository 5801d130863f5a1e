"""Cutting a labelled collection into training, validation and test splits."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from seqbench.data.keyed import KeyedRandom
from seqbench.data.splits import Split
from seqbench.errors import InputError
from seqbench.notices import log

Rows = NDArray[np.int64]

_HELD_OUT = 0.15  # the most that a split which must be carved out takes


def sorted_by_content(split: Split) -> Split:
    """Return the split in an order that does not depend on the order of its images."""
    keys = [
        hashlib.sha256(image.tobytes() + labels.tobytes()).digest()
        for image, labels in zip(split.pixels, split.labels.astype("<i8"), strict=True)
    ]
    return split.take(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64))


def _stratified(strata: NDArray[np.integer], random: KeyedRandom) -> Rows:
    """Return a shuffle in which every stretch has about each stratum's overall share."""
    shuffled = random.permutations(len(strata))
    progress = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata[shuffled] == stratum)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return shuffled[np.argsort(progress, kind="stable")]


def _strata(labels: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return each image's class, or with several attributes its rarest answer."""
    if labels.shape[1] == 1:
        return labels[:, 0]
    present = labels.sum(0, dtype=np.int64)
    rarest = np.where(labels, present, len(labels) - present).argmin(1)
    return 2 * rarest + labels[np.arange(len(labels)), rarest]


def subset(
    given: dict[str, Split],
    most: dict[str, int],
    data_seed: int,
    classes: tuple[str, ...] | None = None,
) -> dict[str, Split]:
    """Return at most `most[name]` images for each split. See `choose_rows`."""
    return take_rows(given, choose_rows(given, most, data_seed, classes), classes)


def choose_rows(
    given: dict[str, Split], most: dict[str, int], data_seed: int, classes: tuple[str, ...] | None
) -> dict[str, Rows]:
    """Choose the rows of each split. A split that is not given gets rows of the training images.

    If `classes` are named, the training split has every class that the training images have.
    """
    orders = {
        name: _stratified(_strata(split.labels), KeyedRandom("subset", data_seed, name))
        for name, split in given.items()
    }
    pool, carved = given["train"], {}
    for name in ("test", "validation", "support"):
        if name in most and name not in given:
            n = min(most[name], max(1, int(_HELD_OUT * len(pool))))
            carved[name], orders["train"] = orders["train"][:n], orders["train"][n:]
    rows = {name: order[: most[name]] for name, order in orders.items()} | carved
    if not all(map(len, rows.values())):
        raise InputError(f"{len(pool)} images are too few to split three ways. Add more.")
    if classes:
        _keep_every_class(rows, [*carved], orders["train"][most["train"] :], pool.labels[:, 0])
    return {name: rows[name] for name in most}


def take_rows(
    given: dict[str, Split], rows: dict[str, Rows], classes: tuple[str, ...] | None
) -> dict[str, Split]:
    """Return the splits with these rows, and warn if a held-out split lacks a class."""
    pool = given["train"]
    chosen = {name: given.get(name, pool).take(own) for name, own in rows.items()}
    for name in ("validation", "test"):
        if classes and (absent := set(pool.labels[:, 0]) - set(chosen[name].labels[:, 0])):
            log.warning(
                "The %s split has no image of %d of the %d classes, such as %r, so its scores "
                "leave them out. Raise %s_size, or add images.",
                *(name, len(absent), len(classes), classes[min(absent)], name),
            )
    return chosen


def _keep_every_class(
    rows: dict[str, Rows], carved: list[str], unused: Rows, labels: NDArray[np.integer]
) -> None:
    """Give training an image of each class that it lacks, in place of one of the largest class."""
    every = np.unique(labels)
    for label in np.setdiff1d(every, labels[rows["train"]]):
        others = np.concatenate([unused, *(rows[name] for name in carved)])
        donor, trained = others[labels[others] == label][0], labels[rows["train"]]
        largest = np.flatnonzero(trained == np.bincount(trained).argmax())
        if len(largest) < 2:
            raise InputError(
                f"{len(rows['train'])} training images are too few for {len(every)} classes. "
                "Raise train_size, or add images."
            )
        displaced = rows["train"][largest[-1]]
        for name in carved:
            rows[name] = np.where(rows[name] == donor, displaced, rows[name])
        rows["train"] = np.where(rows["train"] == displaced, donor, rows["train"])
