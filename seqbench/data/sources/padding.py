"""Giving the images of a source a black border."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from seqbench.data.source import Source
from seqbench.data.splits import Data, Split


def padded(source: Source, width: int) -> Source:
    """Return the source with a border of `width` pixels around every image.

    The data keeps its fingerprint, which identifies the images that were read.
    """
    load: Any = partial(_load_padded, source.load, width)
    pinned = source.pinned and partial(_load_padded, source.pinned, width)
    return replace(source, load=load, pinned=pinned, describe=None)


def _load_padded(load: Callable[[Any], Data | None], width: int, options: Any) -> Data | None:
    if (data := load(options)) is None:
        return None
    border = [(0, 0), (0, 0), (width, width), (width, width)]
    splits = {
        name: Split(np.pad(split.pixels, border), split.labels)
        for name, split in data.splits.items()
    }
    return replace(data, splits=splits)
