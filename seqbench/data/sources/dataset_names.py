"""The names that Datasets give to their labels, and one numbering for several Datasets."""

import re
from collections.abc import Mapping
from typing import Any

from seqbench.data.sources.labelled import Label, one_spelling
from seqbench.errors import InputError
from seqbench.notices import log

LABEL_KEYS = ("label", "labels", "fine_label", "target", "class", "y")

Names = tuple[str, ...]


def label_names(dataset: Any, label_key: str | None, attributes: bool) -> Names | None:
    """Return the names of the classes or attributes, as torchvision and Hugging Face keep them."""
    features = getattr(dataset, "features", None)
    keys = [label_key] if label_key else LABEL_KEYS
    columns = [features[k] for k in keys if k in features] if isinstance(features, Mapping) else []
    candidates = [getattr(column, "names", None) for column in columns[:1]]
    if attributes and not label_key:
        candidates.insert(0, getattr(dataset, "attr_names", None))
    # A target_transform may have given the labels another meaning.
    if not label_key and not getattr(dataset, "target_transform", None):
        candidates.append(_classes_by_number(dataset))
    for names in candidates:
        if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
            kept = names if names[-1] else names[:-1]  # CelebA's list ends with an empty name
            return tuple(map(one_spelling, kept))
    is_subset = hasattr(dataset, "indices") and hasattr(dataset, "dataset")
    return label_names(dataset.dataset, label_key, attributes) if is_subset else None


def _classes_by_number(dataset: Any) -> Any:
    classes, numbers = getattr(dataset, "classes", None), getattr(dataset, "class_to_idx", None)
    if isinstance(classes, list) and isinstance(numbers, Mapping) and numbers:
        by_number = {number: name for name, number in numbers.items()}
        if all(name in classes for name in numbers):
            return [by_number.get(n) for n in range(len(numbers))]
    return classes


def common_labels(
    labels: list[list[Label]], names: list[Names | None]
) -> tuple[list[list[Label | None]], Names | None]:
    """Give the labels of several Datasets one meaning, and return them with their names.

    Datasets with different lists of classes are joined by the classes' names. An image without a
    label, which Hugging Face and STL-10 mark with -1, gets None.
    """
    lists = [own for own in names if own]
    longest = max(lists, key=len, default=None)
    has_classes = all(isinstance(own[0], str) for own in labels)
    if not (has_classes and longest):
        if len(set(lists)) > 1:
            raise InputError("The Datasets name different attributes. Give them one list.")
        return [[*own] for own in labels], longest

    known: list[list[Label | None]] = [[*own] for own in labels]
    if len({str(label) for own in labels for label in own}) > len(longest):  # so -1 has no name
        known = [[None if label == "-1" else label for label in own] for own in labels]
    if n_unknown := sum(own.count(None) for own in known):
        log.warning("Left out %d images with the label -1, which means no class.", n_unknown)
    if all(_keys(own) == _keys(longest)[: len(own)] for own in lists):
        return known, longest
    return [_by_name(own, its) for own, its in zip(known, names, strict=True)], None


def _keys(names: Names) -> list[str]:
    """MNIST calls its classes "0 - zero" and so on, and other sets of digits call them "0"."""
    return [re.sub(r"^(\d+) - \w+$", r"\1", name) for name in names]


def _by_name(labels: list[Label | None], names: Names | None) -> list[Label | None]:
    by_number = {str(n): name for n, name in enumerate(names or ())}
    numbers = {str(label) for label in labels if str(label).isdecimal()}
    if not numbers <= by_number.keys() or len(set(by_number.values())) < len(by_number):
        raise InputError(
            "The Datasets number their classes differently, and one of them does not give each "
            "number a name of its own. Give them one list of classes, or return names as labels."
        )
    return [by_number.get(str(label), label) for label in labels]
