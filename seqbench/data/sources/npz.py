"""Reading labelled images from an .npz file."""

import re
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from seqbench.data.sources import OwnOptions
from seqbench.data.sources.arrays import as_text, read_labels
from seqbench.data.sources.conversion import Collection, convert
from seqbench.data.sources.labelled import Found, Labelled, plain_heading, require_room
from seqbench.data.sources.split_columns import split_column
from seqbench.data.sources.split_names import SPLIT_NAMES, mentions_splits, words
from seqbench.errors import InputError, unknown
from seqbench.memory import require_memory
from seqbench.notices import log

Arrays = dict[str, np.ndarray]

_IMAGES = ("images", "x", "image", "imgs", "img", "data")
_LABELS = ("labels", "y", "targets", "label", "target")
_ROWS = ("idx", "index", "indices", "mask", "")
_CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")
_ADVICE = "Name them images and labels, or x_train, y_train, x_test and y_test."


def from_npz(path: Path, options: OwnOptions, attributes: bool) -> Found:
    """Read the images, labels and splits from an .npz file, recognising its arrays by name."""
    arrays = _arrays(path)
    pairs = _pairs(arrays, path, options.label_column, attributes)
    used = {key for pair in pairs.values() for key in pair}
    collections, labels = [], []
    for x, y in pairs.values():
        if len(arrays[x]) != len(arrays[y]):
            raise InputError(
                f"{path} has {len(arrays[x])} images in {x} and {len(arrays[y])} labels in {y}. "
                "Give each image one label."
            )
        kind = ("attributes" in y.lower() or None) if attributes else False
        labels.append(read_labels(list(arrays[y]), f"{path}", kind))
        collections.append(Collection(f"{x} in {path}", partial(map, np.asarray, arrays[x])))
    require_room(sum(map(len, labels)), options.image_size)
    found = {
        split: list(zip(pixels, own, strict=True))
        for split, pixels, own in zip(pairs, convert(collections, options), labels, strict=True)
    }

    others = {key: array for key, array in arrays.items() if key not in used}
    # Beside x_test, an array such as test_idx says only where those images came from.
    stored_apart = {
        split for split, role in map(_split_and_role, arrays) if split and role in _IMAGES
    }
    about_rows = {k: a for k, a in others.items() if _split_and_role(k)[0] not in stored_apart}
    keys, splits = _splits_of_rows(about_rows, len(found["train"]), path)
    if keys:
        divided: dict[str, Labelled] = defaultdict(list, found | {"train": []})
        for item, split in zip(found["train"], splits, strict=True):
            if split:
                divided[split].append(item)
        found = {split: items for split, items in divided.items() if items}
    wanted = ["names"] if attributes else []
    if isinstance(labels[0][0], str) and not options.label_column:
        wanted += _CLASS_NAMES
    names = None
    if key := next((key for key in others if plain_heading(key) in wanted), None):
        names, keys = tuple(map(as_text, others[key].reshape(-1).tolist())), [*keys, key]
    unused = {key: array for key, array in others.items() if key not in keys}
    _report_unused(unused, arrays[pairs["train"][0]], found, path)
    return Found(found, names)


def _arrays(path: Path) -> Arrays:
    try:
        with np.load(path, allow_pickle=False) as file:
            unpacked = sum(member.file_size for member in file.zip.infolist())
            require_memory(unpacked, f"Unpacking {path}", "Give fewer or smaller images.")
            return {key: np.atleast_1d(file[key]) for key in file.files}
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        is_pickled = "Object arrays" in str(error)
        reason = "it holds pickled objects" if is_pickled else "it is damaged, or of another format"
        raise InputError(
            f"Cannot read {path} as an .npz of plain arrays ({reason}). Save it again with "
            "numpy.savez(file, images=..., labels=...), the labels as numbers or a str array."
        ) from None


def _split_and_role(key: str) -> tuple[str | None, str]:
    """Return ("train", "x") for `x_train`, `trainX` or `train_set_x`, and (None, "x") for `x`."""
    name = plain_heading(key)
    for word in words(key):
        if word in SPLIT_NAMES:
            return SPLIT_NAMES[word], re.sub(f"{word}(set)?", "", name, count=1)
    for word, role in product(SPLIT_NAMES, _IMAGES + _LABELS):
        if name in (word + role, role + word):  # written as one word, as in `xtrain`
            return SPLIT_NAMES[word], role
    return None, name


def _pairs(
    arrays: Arrays, path: Path, label_column: str | None, attributes: bool
) -> dict[str, tuple[str, str]]:
    """Return the names of each split's images and labels."""
    unnamed = [f"arr_{n}" for n in range(len(arrays))]
    if set(arrays) == set(unnamed) and len(arrays) in (2, 4, 6) and not label_column:
        splits = [("train",), ("train", "test"), ("train", "validation", "test")]
        pairs = zip(unnamed[::2], unnamed[1::2], strict=True)
        if len(arrays) > 2 and arrays["arr_1"].ndim > 2:  # as train_test_split returns them
            pairs = zip(unnamed[: len(arrays) // 2], unnamed[len(arrays) // 2 :], strict=True)
        return dict(zip(splits[len(arrays) // 2 - 1], pairs, strict=True))

    keys = {_split_and_role(key): key for key in arrays}
    label_roles: tuple[str, ...] = ("attributes", *_LABELS) if attributes else _LABELS
    if label_column:
        if plain_heading(label_column) not in {role for _, role in keys}:
            raise unknown(f"array of {path}:", label_column, arrays)
        label_roles = (plain_heading(label_column),)
    found = {}
    for split in dict.fromkeys((None, *SPLIT_NAMES.values())):
        x, y = (
            [keys[split, role] for role in roles if (split, role) in keys]
            for roles in (_IMAGES, label_roles)
        )
        if x and y:
            fitting = [key for key in y if len(arrays[key]) == len(arrays[x[0]])]
            found[split or "train"] = x[0], (fitting or y)[0]
    if "train" not in found:
        advice = _ADVICE.replace("and labels", "and attributes") if attributes else _ADVICE
        raise InputError(
            f"{path} has the arrays {', '.join(arrays) or '(none)'}. {advice} "
            "Or set label_column to the array with the classes."
        )
    return found


def _splits_of_rows(arrays: Arrays, n: int, path: Path) -> tuple[list[str], list[str | None]]:
    """Read an array such as `split` or `is_train`, or arrays such as `test_idx` and `test_mask`."""
    lists = {}
    for key, array in arrays.items():
        split, role = _split_and_role(key)
        if not (split and role in _ROWS and array.ndim == 1):
            continue
        is_mask = len(array) == n and set(array.tolist()) <= {0, 1}
        if is_mask or array.dtype.kind in "iu":
            lists[key] = split, np.flatnonzero(array) if is_mask else array
    if not lists:
        columns = {k: [*map(as_text, a.tolist())] for k, a in arrays.items() if a.shape == (n,)}
        keys, named = split_column(columns, lambda row: f"Item {row} of {path}")
        return keys, [*named]

    splits: list[str | None] = [None] * n
    for key, (split, rows) in lists.items():
        for row in rows.tolist():
            if not 0 <= row < n or splits[row] not in (None, split):
                raise InputError(
                    f"{key} in {path} has the row {row}. The splits must have different rows, "
                    f"from 0 to {n - 1}."
                )
            splits[row] = split
    if len(lists) == 1 or "train" not in splits:
        rest = "test" if "train" in splits else "train"
        return list(lists), [split or rest for split in splits]
    if None in splits:
        log.warning("Left out %d images of %s that are in no split.", splits.count(None), path)
    return list(lists), splits


def _report_unused(
    unused: Arrays, images: np.ndarray, found: dict[str, Labelled], path: Path
) -> None:
    """Refuse unused arrays that may be the user's splits, and name any others."""
    for key, array in unused.items() if len(found) == 1 else ():
        is_images = array.ndim > 2 and array.shape[1:] == images.shape[1:]
        if _split_and_role(key)[0] == "train" or (is_images and _split_and_role(key)[0]):
            continue  # more facts about the training images, or test images without labels
        if mentions_splits(key) or (is_images and len(array) != len(images)):
            raise InputError(
                f"The array {key} of {path} may give a split, but its name does not say how. "
                "Name the splits as in x_train, y_val and x_test, or remove the array."
            )
    if unused:
        log.warning("Left out the arrays %s of %s.", ", ".join(unused), path)
