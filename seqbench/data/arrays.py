"""Labelled images from an .npz file, or from a Dataset of (image, label)."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seqbench.data import pictures
from seqbench.data.labelled import SPLIT_NAMES, Labelled, one_spelling, require_room
from seqbench.errors import InputError
from seqbench.memory import require_memory

_ARRAY_NAMES = (("images", "labels"), ("x", "y"), ("data", "targets"), ("data", "labels"))


def from_npz(path: Path, side: int) -> dict[str, Labelled]:
    try:
        with np.load(path, allow_pickle=False) as file:
            unpacked = sum(member.file_size for member in file.zip.infolist())
            require_memory(unpacked, f"Unpacking {path}", "Give fewer or smaller images.")
            arrays = {key.lower(): np.asarray(file[key]) for key in file.files}
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        reason = (
            "it holds pickled objects" if "Object arrays" in str(error) else "damaged, or other"
        )
        raise InputError(
            f"Cannot read {path} as an .npz of plain arrays ({reason}). Save it again with "
            "numpy.savez(file, images=..., labels=...), the labels as numbers or a str array."
        ) from None

    forms = {"{}": "train", **{f"{{}}_{key}": name for key, name in SPLIT_NAMES.items()}}
    forms |= {f"{key}_{{}}": name for key, name in SPLIT_NAMES.items()}
    found = {}
    for form, name in forms.items():
        for x, y in (
            (form.format(x), form.format(y)) for x, y in (*_ARRAY_NAMES, ("arr_0", "arr_1"))
        ):
            if x in arrays and y in arrays:
                images, labels = np.atleast_1d(arrays[x], arrays[y])
                if len(images) != len(labels):
                    raise InputError(
                        f"{path} has {len(images)} images in {x} and {len(labels)} labels in {y}. "
                        "Give each image one label."
                    )
                found[name] = from_pairs(list(zip(images, labels, strict=True)), side, f"{path}")
    if "train" not in found:
        raise InputError(
            f"{path} has the arrays {', '.join(arrays) or '(none)'}. Name them images and labels, "
            "or x_train, y_train, x_test and y_test."
        )
    return found


def from_pairs(pairs: Any, side: int, owner: str) -> Labelled:
    if hasattr(pairs, "__len__"):
        require_room(len(pairs), side)
    if isinstance(pairs, Iterator):
        pairs = list(pairs)

    def items() -> Iterator[tuple[Any, Any]]:
        indexed = hasattr(pairs, "__len__") and not hasattr(pairs, "__iter__")
        for item in (pairs[i] for i in range(len(pairs))) if indexed else pairs:
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise InputError(f"An item of {owner} is not a pair. Return (image, label).")
            yield _plain(item[0]), item[1]

    @cache
    def white(dtype: np.dtype) -> float:
        """Of the whole collection, since one dark image says nothing of its range."""
        arrays = (
            image for image, _ in items() if isinstance(image, np.ndarray) and image.dtype == dtype
        )
        ends = np.array([(a.min(), a.max()) for a in arrays], float)
        return pictures.full_scale(ends[:, 0].min(), ends[:, 1].max(), dtype.kind == "f")

    labelled: Labelled = []
    for image, label in items():
        try:
            if isinstance(image, Image.Image):
                pixels = pictures.from_image(image, side)
            else:
                pixels = pictures.from_array(image, white(image.dtype), side)
            labelled.append((pixels, _label(label)))
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot use item {len(labelled)} of {owner}: {error}.") from None
    if not labelled:
        raise InputError(f"There are no images in {owner}. Add some.")
    return labelled


def _plain(value: Any) -> Any:
    if isinstance(value, Image.Image):
        return value
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def _label(label: Any) -> str:
    values = _plain(label).reshape(-1)
    if len(values) > 1 and sorted(values.tolist()) == [0] * (len(values) - 1) + [1]:  # one-hot
        return str(values.argmax())
    value = values.item() if len(values) == 1 else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int | str | bytes):
        raise ValueError(f"the label {label!r:.40} is not a whole number or a string")
    return one_spelling(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
