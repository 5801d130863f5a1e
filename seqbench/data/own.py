"""The user's own data: a folder of class folders, an .npz file, or a Dataset of (image, label)."""

import os
from typing import Any

import numpy as np

from seqbench.data.arrays import from_npz, from_pairs
from seqbench.data.folders import from_folder
from seqbench.data.splits import Data, Split
from seqbench.data.subsets import subset
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log

_DARK = 32  # 12-bit values in a 16-bit file come out below this


def own_data(source: Any, side: int, sizes: dict[str, int], data_seed: int) -> Data:
    if isinstance(source, str | os.PathLike):
        path = user_path(source)
        if not path.exists():
            raise InputError(f"There is no {path}. Set data to a folder or an .npz file.")
        try:
            found = from_folder(path, side) if path.is_dir() else from_npz(path, side)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    elif hasattr(source, "__getitem__") or hasattr(source, "__iter__"):
        found = {"train": from_pairs(source, side, "the Dataset")}
    else:
        raise InputError(
            "This scenario needs your images. Set data to a folder of class folders, an .npz "
            "file, or a Dataset of (image, label)."
        )

    names = {label for items in found.values() for _, label in items}
    if len(names) < 2:
        raise InputError(f"The data has {len(names)} class. Give images of at least two.")
    if untaught := names - {label for _, label in found["train"]}:
        raise InputError(
            f"The class {min(untaught)!r} has no training image. Add some, or drop it."
        )
    numeric = all(name.removeprefix("-").isdecimal() for name in names)
    classes = tuple(sorted(names, key=lambda name: (int(name) if numeric else 0, name)))
    numbers = {name: number for number, name in enumerate(classes)}
    grey = all((image == image[0]).all() for items in found.values() for image, _ in items)
    given = {
        name: Split(
            np.stack([image[: 1 if grey else 3] for image, _ in items]),
            np.array([[numbers[label]] for _, label in items]),
        )
        for name, items in found.items()
    }
    data = subset(given, classes, sizes, data_seed)
    _warn_of_leaks(data)
    if (brightest := data.splits["train"].pixels.max()) < _DARK:
        log.warning(
            "No pixel is brighter than %d of 255. Scale the images to their type's range.",
            brightest,
        )
    return data


def _warn_of_leaks(data: Data) -> None:
    trained = {image.tobytes() for image in data.splits["train"].pixels}
    held_out = (image for name in ("validation", "test") for image in data.splits[name].pixels)
    if leaks := sum(image.tobytes() in trained for image in held_out):
        log.warning("%d held-out images have copies in the training split, which flatters.", leaks)
