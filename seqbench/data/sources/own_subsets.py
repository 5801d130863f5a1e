"""Cutting the user's own data into splits, where classes can be rare and images can repeat."""

import hashlib

import numpy as np

from seqbench.data.sources.subsets import Rows, choose_rows, take_rows
from seqbench.data.splits import Split
from seqbench.errors import InputError


def own_subset(
    given: dict[str, Split], most: dict[str, int], data_seed: int, classes: tuple[str, ...] | None
) -> dict[str, Split]:
    """Return at most `most[name]` images for each split.

    A split that is drawn from the training images shares no image with training, even if the user
    has an image twice, unless almost all images are copies. The validation and test splits have
    every class that can spare an image.
    """
    pool = given["train"]
    originals = _originals(pool) if most.keys() - given.keys() else np.arange(len(pool))
    distinct = np.unique(originals)
    if len(distinct) < len(pool):
        _require_one_class_for_each_image(pool, distinct, classes)
    if len(distinct) < 2 + (len(classes) if classes else 1):
        originals = distinct = np.arange(len(pool))  # too few to give each split its own
    without_copies = given | {"train": pool.take(distinct) if len(distinct) < len(pool) else pool}
    rows = choose_rows(without_copies, most, data_seed, classes)
    if classes:
        for name in ("test", "validation"):
            _add_missing_classes(rows, name, without_copies, most[name])

    rows = {
        name: own if name in given and name != "train" else distinct[own]
        for name, own in rows.items()
    }
    copies = np.setdiff1d(np.flatnonzero(np.isin(originals, rows["train"])), distinct)
    rows["train"] = np.concatenate([rows["train"], copies])[: most["train"]]
    return take_rows(given, rows, classes)


def _originals(split: Split) -> Rows:
    """Return for each image the row of the first image with the same pixels."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(image.data).digest() for image in split.pixels)
    return np.array([first.setdefault(digest, row) for row, digest in enumerate(digests)])


def _require_one_class_for_each_image(
    pool: Split, distinct: Rows, classes: tuple[str, ...] | None
) -> None:
    lost = np.setdiff1d(pool.labels, pool.labels[distinct])
    if classes and len(lost):
        raise InputError(
            f"Every image of the class {classes[lost[0]]!r} also occurs in another class. Give "
            "each image one class."
        )


def _add_missing_classes(
    rows: dict[str, Rows], name: str, given: dict[str, Split], most: int
) -> None:
    """Give a held-out split one image of each class that it lacks.

    The image is one that no split uses, or else one that training can spare.
    """
    is_drawn = name not in given
    labels = given["train" if is_drawn else name].labels[:, 0]
    sharing = (
        [each for each in rows if each == "train" or each not in given] if is_drawn else [name]
    )
    for label in np.setdiff1d(labels, labels[rows[name]]):
        own = labels[rows[name]]
        largest = np.flatnonzero(own == np.bincount(own).argmax())
        is_full = len(own) == most
        if is_full and len(largest) < 2:
            return
        used = np.concatenate([rows[each] for each in sharing])
        donors = np.setdiff1d(np.flatnonzero(labels == label), used)
        if is_drawn and not len(donors):
            donors = rows["train"][labels[rows["train"]] == label][:0:-1]  # all but the first
        if len(donors):
            kept = np.delete(rows[name], largest[-1]) if is_full else rows[name]
            rows[name] = np.append(kept, donors[0])
            if is_drawn:
                rows["train"] = rows["train"][rows["train"] != donors[0]]
