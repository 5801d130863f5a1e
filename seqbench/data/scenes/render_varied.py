"""Pictures of scenes that vary, at any resolution.

Each solid is ray-cast once for every turn and every elevation of the camera, and shaded once for
every texture and light. The camera is orthographic, so a change of size or a roll of the camera
only scales or rotates such a sprite.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from seqbench.data.scenes import shading
from seqbench.data.scenes.descriptions import RADIUS
from seqbench.data.scenes.features import COLORS, SHAPES, TEXTURES
from seqbench.data.scenes.render import floor_brightness
from seqbench.data.scenes.solids import Camera, Floats
from seqbench.data.scenes.stamping import stamp
from seqbench.data.scenes.variation import VariedScenes

BODY_REACH = 1.3  # half the side of the window that holds any turned solid, in the solids' units
_SHADOW_SIDE = 48  # samples; shadows are soft, so this serves every resolution
_LIGHT_ELEVATION = 50  # degrees
_RGB = np.array(list(COLORS.values()), np.float32)
_BLACK = np.zeros(3, np.float32)
_CACHE_BYTES = 2**28  # for the surfaces, and as much again for the sprites


class VariedRenderer:
    """Draws varied scenes of one frame at one size. It keeps the sprites that it has made."""

    def __init__(self, frame: tuple[int, int], width: int, height: int) -> None:
        self.width, self.height = width, height
        self._scale = min(width / frame[0], height / frame[1])  # pixels per layout unit
        self._radius = RADIUS * self._scale  # pixels per unit of the solids
        self._origin = (np.array([width, height]) - np.array(frame) * self._scale) / 2
        self._floor = floor_brightness(width, height)[..., None].repeat(3, -1)

        # Small sprites keep two samples a pixel each way, so that interpolation does not blur them.
        self._rays_per_pixel = 4 if self._radius < 16 else 2
        self._side = math.ceil(2 * BODY_REACH * self._radius) * self._rays_per_pixel // 2
        sprite_bytes = 12 * self._side**2
        self._surface = lru_cache(_CACHE_BYTES // (6 * sprite_bytes) + 1)(self._cast)
        self._sprite = lru_cache(_CACHE_BYTES // sprite_bytes + 1)(self._make_sprite)

    def draw(self, scenes: VariedScenes) -> NDArray[np.uint8]:
        """Return the pictures, [N, 3, H, W]."""
        pictures = np.empty((len(scenes), 3, self.height, self.width), np.uint8)
        gains = (scenes.tint * scenes.layout.exposure[:, None] / 100**2).astype(np.float32)
        # Scenes with the same camera and light share sprites, so they are drawn in a row.
        for n in np.lexsort((scenes.light, scenes.elevation)):
            canvas = self._compose(scenes, n).transpose(2, 0, 1)
            pictures[n] = np.minimum(canvas * gains[n, :, None, None] + 0.5, 255)
        return pictures

    def _compose(self, scenes: VariedScenes, n: int) -> Floats:
        """Return scene n under a white light, [H, W, 3]."""
        layout, elevation, light = scenes.layout, int(scenes.elevation[n]), int(scenes.light[n])
        centres = self._origin + layout.centres[n, : layout.count[n]] * self._scale
        radii = self._radius * scenes.size[n] / 100
        features, turns = layout.features[n].tolist(), scenes.turn[n].tolist()
        cos, sin = math.cos(math.radians(scenes.roll[n])), math.sin(math.radians(scenes.roll[n]))
        flip = -1 if scenes.mirrored[n] else 1
        axes = np.array([[flip * cos, flip * sin], [-sin, cos]])

        canvas = self._floor * np.float32(scenes.floor[n] / 100)
        for k, centre in enumerate(centres):
            shadow = _shadow(features[k][1], turns[k], elevation, light)
            stamp(canvas, shadow, _BLACK, centre, shading.SHADOW_REACH * radii[k], axes)
        for k in np.argsort(centres[:, 1], kind="stable"):  # from far to near
            color, shape, texture = features[k]
            sprite = self._sprite(shape, turns[k], elevation, light, texture)
            stamp(canvas, sprite, _RGB[color], centres[k], BODY_REACH * radii[k], axes)
        return canvas

    def _cast(self, shape: int, turn: int, elevation: int) -> shading.Surface:
        grid = _grid(BODY_REACH, 2 * self._side)
        surface = shading.cast(SHAPES[shape], grid, Camera(elevation, turn))
        # The texture slides with the view, or a sphere would look the same from every side.
        slide = np.array([turn / 31, (elevation - 32) / 17], np.float32)
        return replace(surface, pattern=surface.pattern + slide)

    def _make_sprite(
        self, shape: int, turn: int, elevation: int, light: int, texture: int
    ) -> Floats:
        direction = shading.light_from(light, _LIGHT_ELEVATION)
        rays = shading.shade(self._surface(shape, turn, elevation), TEXTURES[texture], direction)
        # Each sample is the mean of the rays in a square of one pixel around it.
        means = ndimage.uniform_filter(rays, self._rays_per_pixel, axes=(1, 2))[:, 1::2, 1::2]
        return np.ascontiguousarray(means.transpose(1, 2, 0))


@lru_cache(4096)
def _shadow(shape: int, turn: int, elevation: int, light: int) -> Floats:
    """Return a black sprite whose coverage is the darkness of the solid's shadow."""
    direction = shading.light_from(light, _LIGHT_ELEVATION)
    grid = _grid(shading.SHADOW_REACH, _SHADOW_SIDE)
    sprite = np.zeros((_SHADOW_SIDE, _SHADOW_SIDE, 3), np.float32)
    sprite[..., 2] = shading.shadow(SHAPES[shape], direction, grid, Camera(elevation, turn))
    return sprite


def _grid(reach: float, side: int) -> Floats:
    """Return the middles of `side` equal cells between -reach and reach."""
    return ((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1) * np.float32(reach)
