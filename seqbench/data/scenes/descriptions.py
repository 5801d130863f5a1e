"""Scene descriptions: what stands where. Integers only, so they are the same on every machine."""

import hashlib
import math
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes.features import FEATURES, PER_DIMENSION, TEXTURES

# Lengths are in layout units, which the renderer scales to any resolution.
SCENE_FRAME = (256, 192)  # width, height
SINGLE_FRAME = (120, 120)
SOLID_FRAME = (80, 80)  # one solid fills it
RADIUS = 38  # about half an object's width
MARGIN = 41  # least distance from an object's centre to the frame's edge
SPACING = (78, 56)  # half-axes of the ellipse around an object that no other centre enters
LIGHTS = 5  # directions of the key light
MOST_OBJECTS = 5

_BLOCK = 1000  # scenes are drawn in whole blocks, so a smaller set is the start of a larger one


@dataclass(frozen=True)
class Scenes:
    """N scenes with room for K objects. Scene n uses the first `count[n]` places."""

    frame: tuple[int, int]
    count: NDArray[np.int64]  # [N]
    features: NDArray[np.int64]  # [N, K, 3]: colour, shape and texture, each 0-9
    centres: NDArray[np.int64]  # [N, K, 2]: x to the right, y downwards
    light: NDArray[np.int64]  # [N]
    exposure: NDArray[np.int64]  # [N], percent

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, index: slice | NDArray[np.int64]) -> "Scenes":
        return Scenes(self.frame, *(array[index] for array in self._arrays()))

    def _arrays(self) -> list[NDArray[np.int64]]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def labels(self) -> NDArray[np.uint8]:
        """Return the labels [N, 30], which are 1 where the task's feature is in the scene."""
        labels = np.zeros((len(self), len(FEATURES)), np.uint8)
        scene, place = np.nonzero(np.arange(self.features.shape[1]) < self.count[:, None])
        labels[scene[:, None], self.features[scene, place] + PER_DIMENSION * np.arange(3)] = 1
        return labels

    def fingerprint(self) -> str:
        """Return a digest of the descriptions."""
        digest = hashlib.sha256(repr(self.frame).encode())
        for array in self._arrays():
            digest.update(array.astype("<i2").tobytes())
        return digest.hexdigest()


def describe_scenes(n: int, *key: int | str) -> Scenes:
    """Describe n scenes of four or five objects, with no colour, shape or texture twice in one."""
    streams = (KeyedRandom("scenes", *key, b) for b in range(math.ceil(n / _BLOCK)))
    return _join([_scene_block(stream) for stream in streams])[:n]


def describe_singles(n: int, data_seed: int, part: int) -> Scenes:
    """Describe n scenes of one object. Each ten have every colour, shape and texture once.

    There are so few possible pictures of one object that some repeat by chance. Parts 0, 1 and 2
    therefore never give the same object in the same light the same exposure, so that no picture
    occurs in two splits.
    """
    streams = (KeyedRandom("singles", data_seed, part, b) for b in range(math.ceil(n / _BLOCK)))
    return _join([_single_block(stream, part) for stream in streams])[:n]


def describe_solids(n: int, data_seed: int, part: int) -> Scenes:
    """Describe n close-ups of one untextured object, at one of nine places near the middle."""
    singles = describe_singles(n, data_seed, part)
    features = singles.features.copy()
    features[..., 2] = TEXTURES.index("rubber")
    centres = SOLID_FRAME[0] // 2 + 5 * (singles.centres % 3 - 1)
    return replace(singles, frame=SOLID_FRAME, features=features, centres=centres)


def _join(blocks: list[Scenes]) -> Scenes:
    columns = zip(*(block._arrays() for block in blocks), strict=True)
    return Scenes(blocks[0].frame, *(np.concatenate(column) for column in columns))


def _scene_block(stream: KeyedRandom) -> Scenes:
    count = MOST_OBJECTS - np.arange(_BLOCK) % 2
    features = stream.permutations(_BLOCK, 3, PER_DIMENSION)[..., :MOST_OBJECTS].swapaxes(1, 2)
    return Scenes(SCENE_FRAME, count, features, _spread_centres(stream), *_lighting(stream))


def _single_block(stream: KeyedRandom, part: int) -> Scenes:
    tens = stream.permutations(_BLOCK // PER_DIMENSION, 3, PER_DIMENSION)
    features = tens.swapaxes(1, 2).reshape(_BLOCK, 1, 3)
    centres = _centres(stream, SINGLE_FRAME, _BLOCK, 1)
    light, exposure = _lighting(stream)
    exposure += (part - features.sum((1, 2)) - light - exposure) % 3 - 1
    return Scenes(SINGLE_FRAME, np.ones(_BLOCK, np.int64), features, centres, light, exposure)


def _lighting(stream: KeyedRandom) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return stream.integers(0, LIGHTS, _BLOCK), stream.integers(94, 107, _BLOCK)


def _centres(stream: KeyedRandom, frame: tuple[int, int], *shape: int) -> NDArray[np.int64]:
    return np.stack([stream.integers(MARGIN, side - MARGIN + 1, *shape) for side in frame], -1)


def _spread_centres(stream: KeyedRandom, tries: int = 24) -> NDArray[np.int64]:
    """Place objects one by one; a scene in which one finds no room starts again."""
    a, b = SPACING
    centres = np.zeros((_BLOCK, MOST_OBJECTS, 2), np.int64)
    todo = np.arange(_BLOCK)
    while len(todo):
        fits = np.ones(len(todo), bool)
        for place in range(MOST_OBJECTS):
            candidates = _centres(stream, SCENE_FRAME, len(todo), tries)
            gap = candidates[:, :, None] - centres[todo, None, :place]
            free = ((gap[..., 0] * b) ** 2 + (gap[..., 1] * a) ** 2 >= (a * b) ** 2).all(-1)
            centres[todo, place] = candidates[np.arange(len(todo)), free.argmax(1)]
            fits &= free.any(1)
        todo = todo[~fits]
    return centres
