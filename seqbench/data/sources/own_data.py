"""The user's own data: a folder, a table, an .npz file or Datasets, with classes or attributes."""

import os
from collections import Counter
from typing import Any

import numpy as np

from seqbench.data.scenes.features import SCENE_CLASSES
from seqbench.data.sources import OwnOptions, table_text
from seqbench.data.sources.brightness import DARK
from seqbench.data.sources.datasets import from_datasets
from seqbench.data.sources.folders import from_folder, from_table
from seqbench.data.sources.labelled import Found
from seqbench.data.sources.npz import from_npz
from seqbench.data.sources.own_subsets import own_subset
from seqbench.data.sources.public_sets import as_own
from seqbench.data.sources.split_names import HELD_OUT
from seqbench.data.sources.subsets import sorted_by_content
from seqbench.data.splits import SPLITS, Data, Split
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log

_MAX_SHOWN = 20  # names


def own_classes(options: OwnOptions, by_content: bool) -> Data:
    """Read the user's data as one task, which is to tell the classes apart."""
    found = _read(options, attributes=False)
    given, classes = _numbered(found)
    data = Data(_cut(given, options, by_content, classes), classes)
    counts = np.bincount(data.splits["train"].labels[:, 0], minlength=len(classes))
    shown = [f"{name} ({n:,})" for name, n in zip(classes, counts, strict=True)]
    _announce(data, found, "classes", shown)
    return data


def own_attributes(options: OwnOptions) -> Data:
    """Read the user's data as one yes-or-no task for each attribute, or for each class."""
    found = _read(options, attributes=True)
    if isinstance(found.splits["train"][0][1], str):
        given, names = _numbered(found)
        one_hot = np.eye(len(names), dtype=np.uint8)
        splits = {
            name: Split(split.pixels, one_hot[split.labels[:, 0]])
            for name, split in _cut(given, options, True, names).items()
        }
    else:
        names = _attribute_names(found)
        splits = _cut(_stacked(found, lambda label: label), options, True, None)
    data = Data(splits, SCENE_CLASSES, names)
    shares = data.splits["train"].labels.mean(0)
    shown = [f"{name} ({share:.0%})" for name, share in zip(names, shares, strict=True)]
    _announce(data, found, "tasks", shown)
    return data


def _read(options: OwnOptions, attributes: bool) -> Found:
    source = options.data
    if isinstance(source, str | os.PathLike):
        path = user_path(source)
        if not path.exists():
            raise InputError(f"There is no {path}. Set data to a folder, a table or an .npz file.")
        try:
            if path.is_dir():
                public = None if options.label_column else as_own(path, options.image_size)
                found = public or from_folder(path, options, attributes)
            elif path.suffix.lower() in table_text.SUFFIXES:
                found = from_table(path, options, attributes)
            elif path.suffix.lower() in table_text.SPREADSHEETS:
                raise InputError(f"The format of {path} is not read. Save it as CSV UTF-8.")
            else:
                found = from_npz(path, options, attributes)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    elif hasattr(source, "__getitem__") or hasattr(source, "__iter__"):
        found = from_datasets(source, options, attributes)
    else:
        raise InputError(
            "This scenario needs your images. Set data to a folder, a table of labels, an .npz "
            "file, or a Dataset of (image, label)."
        )
    if not found.splits.get("train"):
        raise InputError("The data has no training images. Add some, or name no splits.")
    if held_out := found.splits.pop(HELD_OUT, None):
        if free := [name for name in ("test", "validation") if name not in found.splits]:
            found.splits[free[0]] = held_out
        else:
            log.warning("Left out %d images of a fourth split, such as eval.", len(held_out))
    if len({isinstance(items[0][1], str) for items in found.splits.values()}) > 1:
        raise InputError("Some splits have classes, and some attributes. Give all the same kind.")
    return found


def _numbered(found: Found) -> tuple[dict[str, Split], tuple[str, ...]]:
    """Number the classes in the order of their labels, and return the splits and the names."""
    labels = {str(label) for items in found.splits.values() for _, label in items}
    if len(labels) < 2:
        raise InputError(f"The data has {len(labels)} class. Give images of at least two.")
    numeric = all(label.removeprefix("-").isdecimal() for label in labels)
    ordered = sorted(labels, key=lambda label: (int(label) if numeric else 0, label))
    known = dict(zip(map(str, range(len(found.names or ()))), found.names or (), strict=True))
    named = labels <= known.keys() and len(set(known.values())) == len(known)
    classes = tuple(known[label] if named else label for label in ordered)
    if untaught := labels - {label for _, label in found.splits["train"]}:
        name = classes[ordered.index(min(untaught))]
        raise InputError(f"The class {name!r} has no training image. Add some, or drop it.")
    alike = Counter(name.strip().casefold() for name in classes)
    if twins := [name for name in classes if alike[name.strip().casefold()] > 1]:
        log.warning("%r and %r are taken to be different classes.", *twins[:2])
    numbers = {label: number for number, label in enumerate(ordered)}
    return _stacked(found, numbers.__getitem__), classes


def _attribute_names(found: Found) -> tuple[str, ...]:
    counts = {len(items[0][1]) for items in found.splits.values()}
    names = found.names or tuple(f"attribute{n + 1}" for n in range(max(counts)))
    if counts != {len(names)}:
        raise InputError(
            f"The data has {' and '.join(map(str, counts))} attributes, and {len(names)} names. "
            "Give every image a value for each name."
        )
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise InputError(f"Two attributes are named {repeated[0]!r}. Rename one.")
    return names


def _stacked(found: Found, number: Any) -> dict[str, Split]:
    every = (image for items in found.splits.values() for image, _ in items)
    channels = 1 if all((image == image[0]).all() for image in every) else 3
    return {
        name: Split(
            np.stack([image[:channels] for image, _ in items]),
            np.array([number(label) for _, label in items]),
        )
        for name, items in found.splits.items()
    }


def _cut(
    given: dict[str, Split], options: OwnOptions, by_content: bool, classes: tuple[str, ...] | None
) -> dict[str, Split]:
    if by_content:
        given = {name: sorted_by_content(split) for name, split in given.items()}
    return own_subset(given, options.sizes, options.data_seed, classes)


def _announce(data: Data, found: Found, kind: str, names: list[str]) -> None:
    """Say what was read. This is a warning so that it shows without any set-up of logging."""
    sizes = ", ".join(f"{n:,} {name}" for name, n in data.facts.sizes.items())
    more = f" and {len(names) - _MAX_SHOWN} more" if len(names) > _MAX_SHOWN else ""
    given = ", ".join(f"{len(found.splits[s]):,} {s}" for s in SPLITS if s in found.splits)
    origin = f"You gave {given} images." if len(found.splits) > 1 else "You gave no splits."
    if drawn := [name for name in data.splits if name not in found.splits]:
        origin += f" The {' and '.join(drawn)} images were drawn at random."
    if found.tables:
        origin += f" Tables used: {', '.join(map(str, found.tables)):.500}."
    log.warning(
        "Your data: %s images. %d %s in training: %s%s.\n%s",
        *(sizes, len(names), kind, ", ".join(names[:_MAX_SHOWN]), more, origin),
    )
    train = data.splits["train"].pixels
    trained = {image.tobytes() for image in train}
    held_out = (image for name in ("validation", "test") for image in data.splits[name].pixels)
    if leaks := sum(image.tobytes() in trained for image in held_out):
        log.warning(
            "%d of the validation and test images also occur in the training "
            "split, so the scores will be too high.",
            leaks,
        )
    if (brightest := train.max()) < DARK:
        log.warning(
            "The images are almost black: no pixel is brighter than %d of 255.",
            brightest,
        )
