"""Labelled images from an .npz file, or from Datasets."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seqbench.data.sources import pictures
from seqbench.data.sources.labelled import (
    SPLIT_NAMES,
    Found,
    Label,
    Labelled,
    one_spelling,
    presence,
    require_room,
    spelled,
)
from seqbench.errors import InputError
from seqbench.memory import require_memory
from seqbench.notices import log

_ARRAY_NAMES = (
    ("images", "labels"),
    ("x", "y"),
    ("data", "targets"),
    ("data", "labels"),
    ("arr_0", "arr_1"),
)
_ATTRIBUTE_NAMES = tuple((images, "attributes") for images in ("images", "x", "data"))
_IMAGE_KEYS = ("image", "img", "pixel_values", "x")
_LABEL_KEYS = ("label", "labels", "fine_label", "target", "class", "y")


def from_npz(path: Path, side: int, attributes: bool) -> Found:
    arrays = _arrays(path)
    forms = {"{}": "train", **{f"{{}}_{key}": name for key, name in SPLIT_NAMES.items()}}
    forms |= {f"{key}_{{}}": name for key, name in SPLIT_NAMES.items()}
    pairs = (*_ARRAY_NAMES, *(_ATTRIBUTE_NAMES if attributes else ()))
    chosen = {
        name: (form.format(x), form.format(y))
        for form, name in forms.items()
        for x, y in pairs
        if form.format(x) in arrays and form.format(y) in arrays
    }
    if "train" not in chosen:
        labels = "attributes" if attributes else "labels"
        raise InputError(
            f"{path} has the arrays {', '.join(arrays) or '(none)'}. Name them images and "
            f"{labels}, or x_train, y_train, x_test and y_test."
        )
    found = {}
    for name, (x, y) in chosen.items():
        images, labels = np.atleast_1d(arrays[x], arrays[y])
        if len(images) != len(labels):
            raise InputError(
                f"{path} has {len(images)} images in {x} and {len(labels)} labels in {y}. "
                "Give each image one label."
            )
        require_room(len(images), side)
        kind = ("attributes" in y or None) if attributes else False
        found[name] = _from_items(list(zip(images, labels, strict=True)), side, f"{path}", kind)

    used = {key for pair in chosen.values() for key in pair}
    names = None
    if attributes and "names" in arrays:
        names, used = tuple(map(_text, arrays["names"].reshape(-1).tolist())), used | {"names"}
    if unused := [key for key in arrays if key not in used]:
        log.warning(
            "Left out the arrays %s of %s. Splits are named as in x_train, y_val and x_test.",
            *(", ".join(unused), path),
        )
    return Found(found, names)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            unpacked = sum(member.file_size for member in file.zip.infolist())
            require_memory(unpacked, f"Unpacking {path}", "Give fewer or smaller images.")
            return {key.lower(): np.asarray(file[key]) for key in file.files}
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


def from_datasets(source: Any, side: int, attributes: bool) -> Found:
    """Of one Dataset, of (train, test) or (train, validation, test), or of a dict of splits."""
    given, found = _by_split(source), {}
    for name, dataset in given.items():
        if not (hasattr(dataset, "__getitem__") or hasattr(dataset, "__iter__")):
            raise InputError(f"The {name} data is a {type(dataset).__name__}. Give a Dataset.")
        if hasattr(dataset, "__len__"):
            require_room(len(dataset), side)
        items = _Items(list(dataset) if isinstance(dataset, Iterator) else dataset)
        found[name] = _from_items(items, side, "the Dataset", None if attributes else False)
        if items.are_random:
            log.warning(
                "The Dataset draws random numbers. Each image is read under a fixed seed, so its "
                "augmentation is not drawn again in each epoch."
            )
    names = {_names(dataset, attributes) for dataset in given.values()} - {None}
    if len(names) > 1:
        raise InputError("The Datasets number their classes differently. Give them one list.")
    return Found(found, names.pop() if names else None)


def _by_split(source: Any) -> dict[str, Any]:
    if isinstance(source, Mapping):
        given = {SPLIT_NAMES.get(str(key).lower(), ""): each for key, each in source.items()}
        if "train" not in given or given.keys() - set(SPLIT_NAMES.values()):
            raise InputError(
                f"data has the keys {list(source)!r:.100}. Name them train, val and test."
            )
        return given
    if isinstance(source, tuple | list) and len(source) in (2, 3) and all(map(_is_dataset, source)):
        names = ("train", "test") if len(source) == 2 else ("train", "validation", "test")
        return dict(zip(names, source, strict=True))
    return {"train": source}


def _is_dataset(value: Any) -> bool:
    """As against an item of one."""
    if isinstance(value, list | tuple):
        return bool(value) and all(
            isinstance(item, Mapping) or (isinstance(item, tuple) and len(item) > 1)
            for item in value
        )
    is_array = hasattr(value, "dtype")
    is_item = is_array or isinstance(value, Mapping | str | bytes)
    return not is_item and (hasattr(value, "__getitem__") or hasattr(value, "__iter__"))


def _names(dataset: Any, attributes: bool) -> tuple[str, ...] | None:
    """As torchvision and Hugging Face keep them."""
    features = getattr(dataset, "features", None)
    labels = [features.get(key) for key in _LABEL_KEYS] if isinstance(features, Mapping) else []
    candidates = [
        getattr(dataset, "attr_names", None) if attributes else None,
        # A target_transform may have given the labels another meaning.
        None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None),
        *(getattr(label, "names", None) for label in labels),
    ]
    for names in candidates:
        if isinstance(names, list | tuple) and names and {*map(type, names)} == {str}:
            return tuple(one_spelling(name) for name in names if name)
    return _names(dataset.dataset, attributes) if hasattr(dataset, "indices") else None  # a Subset


class _Items:
    """A Dataset's pairs, the same in every pass and process even if it crops or shuffles."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.are_random = dataset, False

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        import torch

        from seqbench.data.generators import Generators

        dataset, generators = self._dataset, Generators(torch.device("cpu"))
        indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
        with generators.seeded("Dataset"):
            before = pickle.dumps(generators.state()[:2]), torch.get_rng_state()
            yield from map(
                _pair, map(dataset.__getitem__, range(len(dataset))) if indexed else dataset
            )
            same = before[0] == pickle.dumps(generators.state()[:2])
            self.are_random = not (same and before[1].equal(torch.get_rng_state()))


def _pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        keys = (_IMAGE_KEYS, ("attributes", *_LABEL_KEYS))
        item = [item[key] for own in keys for key in [k for k in own if k in item][:1]]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise InputError(
            "An item of the Dataset is not a pair. Return (image, label), or a dict with the "
            "keys image and label."
        )
    return _plain(item[0]), item[1]


def _from_items(
    items: Iterable[tuple[Any, Any]], side: int, owner: str, attributes: bool | None
) -> Labelled:
    """With `attributes` None, labels of several values are taken for attributes."""
    pixels: dict[int, pictures.Pixels] = {}
    labels, ends = [], defaultdict[np.dtype, list[float]](list)
    for n, (image, label) in enumerate(items):
        labels.append(label)
        with _using(n, owner):
            if isinstance(image, Image.Image):
                pixels[n] = pictures.from_image(image, side)
            else:
                ends[image.dtype] += [float(image.min()), float(image.max())]
    if not labels:
        raise InputError(f"There are no images in {owner}. Add some.")

    @cache
    def white(dtype: np.dtype) -> float:
        """Of the whole collection, since one dark image says nothing of its range."""
        return pictures.full_scale(np.min(ends[dtype]), np.max(ends[dtype]), dtype.kind == "f")

    for n, (image, _) in enumerate(items if ends else ()):
        with _using(n, owner):
            if n not in pixels:
                pixels[n] = pictures.from_array(image, white(image.dtype), side)
    if attributes or (attributes is None and _plain(labels[0]).size > 1):
        return [(pixels[n], row) for n, row in enumerate(_attribute_rows(labels, owner))]
    labelled: Labelled = []
    for n, label in enumerate(labels):
        with _using(n, owner):
            labelled.append((pixels[n], _class(label)))
    return labelled


@contextmanager
def _using(number: int, owner: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot use item {number} of {owner}: {error}.") from None


def _attribute_rows(labels: list[Any], owner: str) -> list[Label]:
    rows = [_plain(label).reshape(-1).tolist() for label in labels]
    if len({len(row) for row in rows}) > 1 or not all(rows):
        raise InputError(f"The images of {owner} must all have equally many attributes.")
    columns = [
        presence([spelled(_text(answer)) for answer in column], f"Attribute {n + 1} of {owner}")
        for n, column in enumerate(zip(*rows, strict=True))
    ]
    return list(np.stack(columns, 1))


def _plain(value: Any) -> Any:
    if isinstance(value, Image.Image):
        return value
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def _text(value: Any) -> str:
    return one_spelling(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def _class(label: Any) -> str:
    values = _plain(label).reshape(-1)
    if len(values) > 1 and sorted(values.tolist()) == [0] * (len(values) - 1) + [1]:  # one-hot
        return str(values.argmax())
    value = values.item() if len(values) == 1 else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int | str | bytes):
        raise ValueError(f"the label {label!r:.40} is not a whole number or a string")
    return _text(value)
