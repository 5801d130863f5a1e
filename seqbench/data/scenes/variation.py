"""Scenes that vary: each object's turn and size, and each scene's camera, light and floor.

These are integers, like the rest of a scene's description, so they are the same on every machine.
"""

import hashlib
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes.descriptions import MOST_OBJECTS, Scenes, describe_scenes

Ints = NDArray[np.int64]

MOST_VARIATION = 1.25  # beyond this, a gray object is hard to see on the darkest floor


@dataclass(frozen=True)
class VariedScenes:
    """N scenes with room for K objects, and how each is seen. Angles are in degrees."""

    layout: Scenes  # what stands where, and the exposure; `light` below replaces its light
    turn: Ints  # [N, K]: about the vertical axis, away from the solid's fixed pose
    size: Ints  # [N, K]: percent of the solid's fixed size
    elevation: Ints  # [N]: of the camera above the floor
    roll: Ints  # [N]: of the camera about its line of sight; it tilts the objects clockwise
    light: Ints  # [N]: the key light's azimuth, which is 0 behind the camera and -90 on its left
    mirrored: Ints  # [N]: 1 where left and right are swapped in the solids and the light
    tint: Ints  # [N, 3]: the light's red, green and blue, in percent of white
    floor: Ints  # [N]: the floor's brightness, in percent

    @property
    def frame(self) -> tuple[int, int]:
        """The width and the height of the scenes, in layout units."""
        return self.layout.frame

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, index: slice | Ints) -> "VariedScenes":
        return VariedScenes(*(getattr(self, field.name)[index] for field in fields(self)))

    def labels(self) -> NDArray[np.uint8]:
        """Return [N, 30]: 1 where the task's feature is in the scene."""
        return self.layout.labels()

    def fingerprint(self) -> str:
        """Return a digest of the descriptions."""
        digest = hashlib.sha256(self.layout.fingerprint().encode())
        for field in fields(self)[1:]:
            digest.update(getattr(self, field.name).astype("<i2").tobytes())
        return digest.hexdigest()


def describe_varied_scenes(n: int, variation: float, *key: int | str) -> VariedScenes:
    """Return the scenes of `describe_scenes(n, *key)`, each seen in a way of its own.

    Every range grows in proportion to `variation`. Nothing here depends on a scene's features, so
    the way in which a scene is seen says nothing about its labels.
    """

    def scaled(amount: int) -> int:
        return round(amount * variation)

    def around(middle: int, reach: int) -> list[int]:
        return list(range(middle - scaled(reach), middle + scaled(reach) + 1))

    def draw(name: str, values: list[int], *shape: int) -> Ints:
        chosen = KeyedRandom("views", *key, name).integers(0, len(values), n, *shape)
        return np.array(values, np.int64)[chosen]

    # Each combination of a turn, an elevation and a light is ray-cast, so these have few values.
    return VariedScenes(
        describe_scenes(n, *key),
        turn=draw("turn", [scaled(each) for each in (-20, -10, 0, 10, 20)], MOST_OBJECTS),
        size=draw("size", list(range(100 - scaled(10), 101)), MOST_OBJECTS),
        elevation=draw("elevation", [32 + scaled(each) for each in (-4, 0, 4)]),
        roll=draw("roll", around(0, 6)),
        light=draw("light", [-45 + scaled(each) for each in (-20, 20)]),
        mirrored=draw("mirrored", [0, 1]),
        tint=draw("tint", around(100, 8), 3),
        floor=draw("floor", around(100, 30)),
    )
