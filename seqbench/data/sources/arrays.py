"""Turning the labels in arrays and Datasets into class names or attributes."""

from typing import Any

import numpy as np
from PIL import Image

from seqbench.data.sources.conversion import using
from seqbench.data.sources.labelled import Label, one_spelling, presence, spelled
from seqbench.errors import InputError


def read_labels(labels: list[Any], owner: str, attributes: bool | None) -> list[Label]:
    """Return a class or a row of attributes for each label.

    If `attributes` is None, labels with several values are taken for attributes.
    """
    if not labels:
        raise InputError(f"There are no images in {owner}. Add some.")
    if attributes or (attributes is None and as_array(labels[0]).size > 1):
        return _attribute_rows(labels, owner)
    classes: list[Label] = []
    for n, label in enumerate(labels):
        with using(f"item {n} of {owner}"):
            classes.append(_class(label))
    return classes


def as_array(value: Any) -> Any:
    """Return a tensor, list or number as a NumPy array. A PIL image is returned as it is."""
    if isinstance(value, Image.Image):
        return value
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def as_text(value: Any) -> str:
    """Return a label as a string in normalised Unicode."""
    return one_spelling(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def _attribute_rows(labels: list[Any], owner: str) -> list[Label]:
    rows = [as_array(label).reshape(-1).tolist() for label in labels]
    if len({len(row) for row in rows}) > 1 or not all(rows):
        raise InputError(f"The images of {owner} must all have equally many attributes.")
    columns = [
        presence([spelled(as_text(answer)) for answer in column], f"Attribute {n + 1} of {owner}")
        for n, column in enumerate(zip(*rows, strict=True))
    ]
    return list(np.stack(columns, 1))


def _class(label: Any) -> str:
    values = np.reshape(as_array(label), -1)
    if len(values) > 1 and sorted(values.tolist()) == [0] * (len(values) - 1) + [1]:  # one-hot
        return str(values.argmax())
    value = values.item() if len(values) == 1 else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int | str | bytes):
        raise ValueError(f"the label {label!r:.40} is not a whole number, a string or one-hot")
    return as_text(value)
