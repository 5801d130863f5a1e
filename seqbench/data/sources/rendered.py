"""The data sets that come from our own renderer."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqbench.data.cache import cached_pixels
from seqbench.data.scenes.descriptions import (
    Scenes,
    describe_scenes,
    describe_singles,
    describe_solids,
)
from seqbench.data.scenes.features import FEATURES, SCENE_CLASSES, SHAPES, TEXTURES
from seqbench.data.scenes.render import Renderer
from seqbench.data.scenes.variation import VariedScenes, describe_varied_scenes
from seqbench.data.sources import SceneOptions
from seqbench.data.splits import ONE_TASK, SPLITS, Data, DataFacts, Split
from seqbench.memory import require_memory
from seqbench.notices import log
from seqbench.options import Options

LOOK = 1  # the version of the pictures. Any change to them needs a new one, and new scenario ids
SINGLE_SIDE = 32
_BYTES_PER_DESCRIPTION = 900  # at the peak, while they are drawn and labelled


def _require_room(options: Options) -> None:
    n_bytes = sum(options.sizes.values()) * _BYTES_PER_DESCRIPTION
    require_memory(n_bytes, "Describing so many scenes", "Lower the sizes of the splits.")


def first_scenes(options: SceneOptions, split: str, n: int) -> Scenes | VariedScenes:
    """Describe the first n scenes of a split. They vary if the family has that option set."""
    if variation := getattr(options, "variation", None):
        return describe_varied_scenes(n, variation, options.data_seed, split)
    return describe_scenes(n, options.data_seed, split)


def drawer(
    scenes: Scenes | VariedScenes, width: int, height: int
) -> Callable[[Any], NDArray[np.uint8]]:
    """Return a function that draws scenes of the same kind and frame as these."""
    if isinstance(scenes, Scenes):
        return Renderer(scenes.frame, width, height).draw
    # Imported here because it brings numba, which the other data sets do not need.
    from seqbench.data.scenes.render_varied import VariedRenderer

    return VariedRenderer(scenes.frame, width, height).draw


def _scenes(options: SceneOptions) -> dict[str, Scenes | VariedScenes]:
    _require_room(options)
    return {split: first_scenes(options, split, n) for split, n in options.sizes.items()}


def scene_data(options: SceneOptions) -> Data:
    """Return scenes of several objects, labelled for the thirty tasks."""
    scenes = _scenes(options)
    labels = {split: each.labels() for split, each in scenes.items()}
    return _render(scenes, labels, SCENE_CLASSES, FEATURES, options.width, options.height)


def scene_facts(options: SceneOptions) -> DataFacts:
    """Return the facts of `scene_data` without rendering any image."""
    names = _names(_scenes(options), options.width, options.height)
    fingerprint, shape = _fingerprint(names, SCENE_CLASSES), (3, options.height, options.width)
    return DataFacts(fingerprint, options.sizes, SCENE_CLASSES, FEATURES, shape)


def single_data(options: Options, name: str) -> Data:
    """Return `Textures` or `Shapes`, which have one object in each image and ten classes."""
    _require_room(options)
    column, classes = {"Shapes": (1, SHAPES), "Textures": (2, TEXTURES)}[name]
    scenes = {
        split: describe_singles(options.sizes[split], options.data_seed, part)
        for part, split in enumerate(SPLITS)
    }
    labels = {split: each.features[:, :, column].astype(np.uint8) for split, each in scenes.items()}
    return _render(scenes, labels, classes, ONE_TASK, SINGLE_SIDE, SINGLE_SIDE)


def solid_data(options: Options) -> Data:
    """Return images of one untextured solid, labelled by shape, on which patterns are painted."""
    _require_room(options)
    scenes = {
        split: describe_solids(options.sizes[split], options.data_seed, part)
        for part, split in enumerate(SPLITS)
    }
    labels = {split: each.features[:, :, 1].astype(np.uint8) for split, each in scenes.items()}
    return _render(scenes, labels, SHAPES, ONE_TASK, SINGLE_SIDE, SINGLE_SIDE)


def _render(
    scenes: Mapping[str, Scenes | VariedScenes],
    labels: dict[str, NDArray[np.uint8]],
    classes: tuple[str, ...],
    tasks: tuple[str, ...],
    width: int,
    height: int,
) -> Data:
    pictures_of = drawer(scenes["train"], width, height)
    step = max(1, 2**22 // (width * height))

    def draw(split: str) -> Iterator[NDArray[np.uint8]]:
        log.info("Rendering %s %s pictures into the cache.", f"{len(scenes[split]):,}", split)
        for start in range(0, len(scenes[split]), step):
            yield pictures_of(scenes[split][start : start + step])

    names, splits = _names(scenes, width, height), {}
    for split, name in names.items():
        shape = (len(scenes[split]), 3, height, width)
        splits[split] = Split(cached_pixels(name, shape, partial(draw, split)), labels[split])
    return Data(splits, classes, tasks, _fingerprint(names, classes))


def _names(scenes: Mapping[str, Scenes | VariedScenes], width: int, height: int) -> dict[str, str]:
    return {
        split: f"look{LOOK}-{width}x{height}-{each.fingerprint()[:32]}"
        for split, each in scenes.items()
    }


def _fingerprint(names: dict[str, str], classes: tuple[str, ...]) -> str:
    return hashlib.sha256("/".join([*names.values(), *classes]).encode()).hexdigest()
