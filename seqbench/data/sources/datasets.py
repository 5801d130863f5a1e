"""Reading labelled images from Datasets."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import ChainDataset, ConcatDataset, Subset

from seqbench.data.generators import Generators
from seqbench.data.sources import OwnOptions
from seqbench.data.sources.arrays import as_array, as_text, read_labels
from seqbench.data.sources.conversion import Collection, Picture, convert
from seqbench.data.sources.dataset_names import LABEL_KEYS, common_labels, label_names
from seqbench.data.sources.labelled import Found, Labelled, require_room
from seqbench.data.sources.split_columns import split_column
from seqbench.data.sources.split_names import split_of_cell
from seqbench.errors import InputError, unknown
from seqbench.notices import log

_IMAGE_KEYS = ("image", "img", "pixel_values", "x")


def from_datasets(source: Any, options: OwnOptions, attributes: bool) -> Found:
    """Read one Dataset, a pair (train, test), a triple (train, validation, test) or a dict."""
    given = _by_split(source)
    for name, dataset in given.items():
        if not (hasattr(dataset, "__getitem__") or hasattr(dataset, "__iter__")):
            raise InputError(f"The {name} data is a {type(dataset).__name__}. Give a Dataset.")
    require_room(sum(map(_length, given.values())), options.image_size)
    readers = [
        _Reader(part, split, options.label_column)
        for split, dataset in given.items()
        for part in _parts(dataset)
    ]
    pixels = convert([Collection("the Dataset", each.images) for each in readers], options)
    if any(reader.is_random for reader in readers):
        log.warning(
            "The Dataset draws random numbers. Each image is read under a fixed seed, so its "
            "augmentation is not drawn again in each epoch."
        )
    kind = None if attributes else False
    labels, names = common_labels(
        [read_labels(reader.labels, "the Dataset", kind) for reader in readers],
        [label_names(reader.dataset, options.label_column, attributes) for reader in readers],
    )
    found: dict[str, Labelled] = defaultdict(list, {split: [] for split in given})
    for reader, images, own in zip(readers, pixels, labels, strict=True):
        for image, label, split in zip(images, own, reader.splits(), strict=True):
            if label is not None:
                found[split].append((image, label))
    return Found(dict(found), names)


def _by_split(source: Any) -> dict[str, Any]:
    if isinstance(source, Mapping):
        given = {split_of_cell(str(key)) or "": each for key, each in source.items()}
        if "train" not in given or "" in given or len(given) < len(source):
            raise InputError(
                f"data has the keys {list(source)!r:.100}. Name them train, val and test."
            )
        return given
    if isinstance(source, tuple | list) and len(source) in (2, 3) and all(map(_is_dataset, source)):
        names = ("train", "test") if len(source) == 2 else ("train", "validation", "test")
        return dict(zip(names, source, strict=True))
    return {"train": source}


def _is_dataset(value: Any) -> bool:
    """Tell a Dataset from an item of one."""
    if isinstance(value, list | tuple):
        return bool(value) and all(
            isinstance(item, Mapping) or (isinstance(item, tuple) and len(item) > 1)
            for item in value
        )
    is_array = hasattr(value, "dtype")
    is_item = is_array or isinstance(value, Mapping | str | bytes)
    return not is_item and (hasattr(value, "__getitem__") or hasattr(value, "__iter__"))


def _length(dataset: Any) -> int:
    if type(dataset) is ChainDataset:  # whose own length fails unless every part has one
        return sum(map(_length, dataset.datasets))
    return len(dataset) if hasattr(dataset, "__len__") else 0


def _parts(dataset: Any) -> list[Any]:
    """Take joined Datasets apart, since each has its own class numbers and range of values.

    A subclass with its own `__getitem__` may change the items, so it is left whole.
    """
    getter = getattr(type(dataset), "__getitem__", None)
    if getter is ConcatDataset.__getitem__ or type(dataset) is ChainDataset:
        inside = [part for each in dataset.datasets for part in _parts(each)]
        return [p for p in inside if not hasattr(p, "__len__") or len(p)] or [dataset]
    if getter is Subset.__getitem__:
        return _pieces(dataset.dataset, [int(row) for row in dataset.indices]) or [dataset]
    return [dataset]


def _pieces(dataset: Any, rows: list[int]) -> list[Any]:
    """Return the chosen rows as one Subset of each Dataset that they come from."""
    getter = getattr(type(dataset), "__getitem__", None)
    if getter is Subset.__getitem__:
        return _pieces(dataset.dataset, [int(dataset.indices[row]) for row in rows])
    if getter is not ConcatDataset.__getitem__:
        return [Subset(dataset, rows)] if rows else []
    pieces, start, chosen = [], 0, np.arange(len(dataset))[rows]
    for part, end in zip(dataset.datasets, dataset.cumulative_sizes, strict=True):
        pieces += _pieces(part, (chosen[(start <= chosen) & (chosen < end)] - start).tolist())
        start = end
    return pieces


class _Reader:
    """Gives a Dataset's items, which are the same in every pass even if it crops or shuffles."""

    def __init__(self, dataset: Any, split: str, label_key: str | None) -> None:
        self.dataset = list(dataset) if isinstance(dataset, Iterator) else dataset
        self._split, self._label_key = split, label_key
        self.is_random = False
        self.labels: list[Any] = []
        self._other_values: dict[str, list[str]] = {}

    def images(self) -> Iterator[Picture]:
        """Yield the images, and keep what else the items hold."""
        dataset, generators = self.dataset, Generators(torch.device("cpu"))
        indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
        self.labels, self._other_values = [], defaultdict(list)
        with generators.seeded("Dataset"):
            before = pickle.dumps(generators.state()[:2]), torch.get_rng_state()
            for item in map(dataset.__getitem__, range(len(dataset))) if indexed else dataset:
                image, label = self._pair(item)
                self.labels.append(label)
                yield as_array(image)
            same = before[0] == pickle.dumps(generators.state()[:2])
            self.is_random = not (same and before[1].equal(torch.get_rng_state()))

    def splits(self) -> list[str]:
        """Return each item's split. Dicts can name it, with a key such as `split`."""
        n = len(self.labels)
        columns = {key: cells for key, cells in self._other_values.items() if len(cells) == n}
        if self._split == "train":
            _, splits = split_column(columns, "Item {} of the Dataset".format)
            return splits or ["train"] * n
        return [self._split] * n

    def _pair(self, item: Any) -> tuple[Any, Any]:
        if isinstance(item, Mapping):
            if self._label_key and self._label_key not in item:
                raise unknown("key of the Dataset's items:", self._label_key, map(str, item))
            label_keys = [self._label_key] if self._label_key else ["attributes", *LABEL_KEYS]
            keys = [key for key in _IMAGE_KEYS if key in item][:1]
            keys += [key for key in label_keys if key in item][:1]
            for key, value in item.items():
                if key not in keys and np.isscalar(value):
                    self._other_values[str(key)].append(as_text(value))
            item = [item[key] for key in keys]
        elif self._label_key:
            raise InputError("label_column is set, but the Dataset's items are not dicts.")
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise InputError(
                "An item of the Dataset is not a pair. Return (image, label), or a dict with the "
                "keys image and label. Set label_column if the class has another key."
            )
        return item[0], item[1]
