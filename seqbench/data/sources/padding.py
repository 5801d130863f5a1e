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
    return replace(source, load=partial(_load_padded, source.load, width), describe=None)


def _load_padded(load: Callable[[Any], Data], width: int, options: Any) -> Data:
    data = load(options)
    border = [(0, 0), (0, 0), (width, width), (width, width)]
    splits = {
        name: Split(np.pad(split.pixels, border), split.labels)
        for name, split in data.splits.items()
    }
    return replace(data, splits=splits)
