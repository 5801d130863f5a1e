"""Known fingerprints of the public data sets, for checking records without the data's files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from seqbench.data.sources.public_classes import CLASSES
from seqbench.data.splits import Data, Split
from seqbench.options import Options

FILE = Path(__file__).with_suffix(".json")


def key(options: Options, name: str) -> str:
    """Return the key under which pinned.json stores the data for these options."""
    return " ".join(map(str, (name, options.data_seed, *options.sizes.values())))


def pin(data: Data) -> dict[str, Any]:
    """Return what pinned.json stores about the data: its fingerprint, shape and class counts."""
    counts = {
        name: np.bincount(split.labels[:, 0], minlength=len(data.classes)).tolist()
        for name, split in data.splits.items()
    }
    return {"fingerprint": data.fingerprint, "shape": [*data.facts.image_shape], "counts": counts}


def blank_data(options: Options, name: str) -> Data | None:
    """Return blank images with the pinned fingerprint and class counts, or None if unknown."""
    known = json.loads(FILE.read_bytes()).get(key(options, name))
    if known is None:
        return None
    splits = {
        split: Split(
            np.zeros((sum(counts), *known["shape"]), np.uint8),
            np.arange(len(counts)).repeat(counts),
        )
        for split, counts in known["counts"].items()
    }
    return Data(splits, CLASSES[name], fingerprint=known["fingerprint"])
