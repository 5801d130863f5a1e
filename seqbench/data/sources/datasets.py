"""Reading labelled images from Datasets."""

import pickle
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, repeat
from typing import Any

import numpy as np
import torch
from torch.utils.data import ChainDataset, ConcatDataset, Dataset, Subset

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
    readers: list[_Reader] = []
    positions: list[Iterable[tuple[int, int]]] = []  # of each reader's items in the user's order
    for split, dataset in given.items():
        first = len(readers)
        for k, joined in enumerate(_joined(dataset)):
            for part, rows in _subsets(joined):
                readers.append(_Reader(part, split, len(readers) - first, options.label_column))
                positions.append(zip(repeat(k), rows))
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
    items = [
        item
        for reader, places, images, own in zip(readers, positions, pixels, labels, strict=True)
        for item in zip(places, reader.splits(), images, own, strict=False)
    ]
    found: dict[str, Labelled] = defaultdict(list)
    for _, split, image, label in sorted(items, key=lambda item: item[0]):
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


def _reads_like(dataset: Any, kind: type[Dataset]) -> bool:
    """A subclass with its own `__getitem__` may change the items, so it is not taken apart."""
    return getattr(type(dataset), "__getitem__", None) is kind.__getitem__


def _joined(dataset: Any) -> list[Any]:
    """Take joined Datasets apart, since each has its own class numbers and range of values."""
    if _reads_like(dataset, ConcatDataset) or type(dataset) is ChainDataset:
        inside = [part for each in dataset.datasets for part in _joined(each)]
        return [part for part in inside if not hasattr(part, "__len__") or len(part)] or [dataset]
    return [dataset]


def _subsets(dataset: Any) -> list[tuple[Any, Iterable[int]]]:
    """Divide a Subset of joined Datasets by where its items come from, and give their positions."""
    if not (_reads_like(dataset, Subset) and len(dataset)):
        return [(dataset, count())]
    parts: dict[int, tuple[Any, list[int], list[int]]] = {}
    for position in range(len(dataset)):
        origin, row = _origin(dataset, position)
        _, rows, positions = parts.setdefault(id(origin), (origin, [], []))
        rows.append(row)
        positions.append(position)
    return [(Subset(origin, rows), positions) for origin, rows, positions in parts.values()]


def _origin(dataset: Any, row: int) -> tuple[Any, int]:
    """Return the innermost Dataset that a row comes from, and the row's number there."""
    if _reads_like(dataset, Subset):
        return _origin(dataset.dataset, int(dataset.indices[row]))
    if _reads_like(dataset, ConcatDataset):
        row, starts = range(len(dataset))[row], [0, *dataset.cumulative_sizes]
        k = bisect_right(starts, row) - 1
        return _origin(dataset.datasets[k], row - starts[k])
    return dataset, row


class _Reader:
    """Gives a Dataset's items, which are the same in every pass even if it crops or shuffles."""

    def __init__(self, dataset: Any, split: str, part: int, label_key: str | None) -> None:
        # Each part of joined Datasets draws other random numbers.
        self._seed_key: tuple[int | str, ...] = ("Dataset", part) if part else ("Dataset",)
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
        with generators.seeded(*self._seed_key):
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
