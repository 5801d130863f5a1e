"""The data sets that come from our own renderer."""

import hashlib
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqbench.data.cache import cached_pixels
from seqbench.data.render import Renderer
from seqbench.data.scenes import Scenes, describe_scenes, describe_singles
from seqbench.data.splits import Data, Split
from seqbench.features import SHAPES, TEXTURES
from seqbench.notices import log

LOOK = 1  # the version of the pictures. Any change to them needs a new one, and new scenario ids
SINGLE_SIDE = 32
SCENE_CLASSES = ("absent", "present")


def scene_data(sizes: dict[str, int], width: int, height: int, data_seed: int) -> Data:
    """Scenes of several objects, labelled for the thirty tasks."""
    scenes = {split: describe_scenes(n, data_seed, split) for split, n in sizes.items()}
    labels = {split: each.labels() for split, each in scenes.items()}
    return _render(scenes, labels, SCENE_CLASSES, width, height)


def scene_fingerprint(sizes: dict[str, int], width: int, height: int, data_seed: int) -> str:
    """That of `scene_data`, without drawing a picture."""
    scenes = {split: describe_scenes(n, data_seed, split) for split, n in sizes.items()}
    return _fingerprint(_names(scenes, width, height), SCENE_CLASSES)


def single_data(name: str, sizes: dict[str, int], data_seed: int) -> Data:
    """`Textures` or `Shapes`: one object a picture, in ten classes."""
    column, classes = {"Shapes": (1, SHAPES), "Textures": (2, TEXTURES)}[name]
    scenes = {
        split: describe_singles(sizes[split], data_seed, part)
        for part, split in enumerate(("train", "validation", "test"))
    }
    labels = {split: each.features[:, :, column].astype(np.uint8) for split, each in scenes.items()}
    return _render(scenes, labels, classes, SINGLE_SIDE, SINGLE_SIDE)


def _render(
    scenes: dict[str, Scenes],
    labels: dict[str, NDArray[np.uint8]],
    classes: tuple[str, ...],
    width: int,
    height: int,
) -> Data:
    renderer = Renderer(scenes["train"].frame, width, height)
    step = max(1, 2**22 // (width * height))

    def draw(split: str) -> Iterator[NDArray[np.uint8]]:
        log.info("Rendering %s %s pictures into the cache.", f"{len(scenes[split]):,}", split)
        for start in range(0, len(scenes[split]), step):
            yield renderer.draw(scenes[split][start : start + step])

    names, splits = _names(scenes, width, height), {}
    for split, name in names.items():
        shape = (len(scenes[split]), 3, height, width)
        splits[split] = Split(cached_pixels(name, shape, partial(draw, split)), labels[split])
    return Data(splits, classes, _fingerprint(names, classes))


def _names(scenes: dict[str, Scenes], width: int, height: int) -> dict[str, str]:
    return {
        split: f"look{LOOK}-{width}x{height}-{each.fingerprint()[:32]}"
        for split, each in scenes.items()
    }


def _fingerprint(names: dict[str, str], classes: tuple[str, ...]) -> str:
    return hashlib.sha256("/".join([*names.values(), *classes]).encode()).hexdigest()
