"""The user's own data: a folder of class folders, an .npz file, or a Dataset of (image, label)."""

import logging
import os
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seqbench.data import pictures
from seqbench.data.splits import Data, Split
from seqbench.data.subsets import subset
from seqbench.errors import InputError
from seqbench.memory import require_memory

log = logging.getLogger("seqbench")

Labelled = list[tuple[pictures.Pixels, str]]

_DARK = 32  # 12-bit values in a 16-bit file come out below this
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ARRAY_NAMES = (("images", "labels"), ("x", "y"), ("data", "targets"), ("data", "labels"))
_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"}


def own_data(source: Any, side: int, sizes: dict[str, int], data_seed: int) -> Data:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"There is no {path}. Set data to a folder or an .npz file.")
        try:
            found = _from_folder(path, side) if path.is_dir() else _from_npz(path, side)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    elif hasattr(source, "__getitem__") or hasattr(source, "__iter__"):
        found = {"train": _from_pairs(source, side, "the Dataset")}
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


def _require_room(n: int, side: int) -> None:
    require_memory(n * side**2 * 9, f"{n:,} images", "Lower image_size, or give fewer.")


def _text(name: str) -> str:
    """macOS stores accents as separate characters, and other systems as one."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _visible(folder: Path) -> list[Path]:
    clutter = (".", "__MACOSX", "__pycache__", "@eaDir")
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(clutter))
    return sorted(entries, key=lambda entry: _text(entry.name))


def _image_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.is_dir():
            if entry.resolve() not in above:  # a link may lead back up
                yield from _image_files(entry, (*above, folder.resolve()))
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry


def _from_folder(root: Path, side: int) -> dict[str, Labelled]:
    folders = [entry for entry in _visible(root) if entry.is_dir()]
    parts = {_SPLIT_NAMES.get(folder.name.lower()): folder for folder in folders}
    if "train" in parts and any(entry.is_dir() for entry in _visible(parts["train"])):
        for folder in sorted(set(folders) - {parts.get(name) for name in _SPLIT_NAMES.values()}):
            log.warning("Left out %s. The splits are named train, val and test.", folder)
        return {name: _class_folders(folder, side) for name, folder in parts.items() if name}
    inner = [{entry.name for entry in _visible(folder) if entry.is_dir()} for folder in folders]
    if len(inner) > 1 and len(set.intersection(*inner)) > 1:
        raise InputError(
            f"The folders in {root} hold folders of the same names, so they may be splits and not "
            "classes. Name splits train, val and test, or put images directly in their classes."
        )
    return {"train": _class_folders(root, side)}


def _class_folders(root: Path, side: int) -> Labelled:
    files = {entry: list(_image_files(entry)) for entry in _visible(root) if entry.is_dir()}
    if not files:
        raise InputError(f"{root} has no class folders. Put each class's images in its own folder.")
    for folder, own in files.items():
        if not own:
            raise InputError(f"The class folder {folder} has no images. Add some, or remove it.")
    _require_room(sum(map(len, files.values())), side)
    return [
        (pictures.from_file(file, side), _text(folder.name))
        for folder, own in files.items()
        for file in own
    ]


def _from_npz(path: Path, side: int) -> dict[str, Labelled]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {key.lower(): file[key] for key in file.files}
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        reason = (
            "it holds pickled objects" if "Object arrays" in str(error) else "damaged, or other"
        )
        raise InputError(
            f"Cannot read {path} as an .npz of plain arrays ({reason}). Save it again with "
            "numpy.savez(file, images=..., labels=...), the labels as numbers or a str array."
        ) from None

    forms = {"{}": "train", **{f"{{}}_{key}": name for key, name in _SPLIT_NAMES.items()}}
    forms |= {f"{key}_{{}}": name for key, name in _SPLIT_NAMES.items()}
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
                found[name] = _from_pairs(list(zip(images, labels, strict=True)), side, f"{path}")
    if "train" not in found:
        raise InputError(
            f"{path} has the arrays {', '.join(arrays) or '(none)'}. Name them images and labels, "
            "or x_train, y_train, x_test and y_test."
        )
    return found


def _from_pairs(pairs: Any, side: int, owner: str) -> Labelled:
    if hasattr(pairs, "__len__"):
        _require_room(len(pairs), side)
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
    return _text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
