"""Pictures of scenes with fixed poses, at any resolution.

Camera and poses are fixed, so each solid is ray-cast once and a scene is composed from sprites.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from seqbench.data.scenes import shading
from seqbench.data.scenes.descriptions import RADIUS, Scenes
from seqbench.data.scenes.features import COLORS, SHAPES, TEXTURES
from seqbench.data.scenes.solids import Floats

_RGB = np.array(list(COLORS.values()), np.float32)[:, :, None, None]


def floor_brightness(width: int, height: int, pad: int = 0) -> Floats:
    """Return the gray level of the empty floor, with `pad` more pixels on every side."""
    y, x = np.mgrid[-pad : height + pad, -pad : width + pad]
    glow = ((x / width - 0.42) ** 2 + (y / height - 0.6) ** 2).astype(np.float32)
    return 158 - 38 * glow


class Renderer:
    """Draws scenes of one frame at one size. It keeps the sprites that it has made."""

    def __init__(self, frame: tuple[int, int], width: int, height: int) -> None:
        self.width, self.height = width, height
        self._scale = min(width / frame[0], height / frame[1])  # pixels per layout unit
        radius = RADIUS * self._scale
        self._samples = 4 if radius < 16 else 3 if radius < 48 else 2  # per pixel, each way
        self._phases = 2 if radius < 16 else 1  # small objects are placed to half a pixel
        self._body = math.ceil(shading.BODY_REACH * radius) + 1  # half sides, in pixels
        self._pad = math.ceil(shading.SHADOW_REACH * radius) + 1
        self._origin = (np.array([width, height]) - np.array(frame) * self._scale) / 2
        self._floor = floor_brightness(width, height, self._pad)

        self._surface = cache(lambda shape: shading.cast(SHAPES[shape], self._grid(self._body)))
        self._sprites = cache(self._make_sprites)
        self._shadows = cache(self._make_shadows)

    def draw(self, scenes: Scenes) -> NDArray[np.uint8]:
        """Return the pictures, [N, 3, H, W]."""
        pictures = np.empty((len(scenes), 3, self.height, self.width), np.uint8)
        objects = np.concatenate([scenes.features, *self.placed(scenes)], -1)
        for n, picture in enumerate(pictures):
            far_to_near = np.argsort(scenes.centres[n, : scenes.count[n], 1], kind="stable")
            canvas = self._compose(objects[n, far_to_near].tolist(), int(scenes.light[n]))
            picture[:] = np.minimum(canvas * np.float32(scenes.exposure[n] / 100) + 0.5, 255)
        return pictures

    def placed(self, scenes: Scenes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return each object's pixel and its offset within that pixel, both as [N, K, 2]."""
        places = np.rint((self._origin + scenes.centres * self._scale) * self._phases).astype(int)
        return np.divmod(places, self._phases)

    def surface(self, shape: int) -> Floats:
        """Return a solid's pattern coordinates u and v and its coverage, as [3, s, s]."""
        surface = self._surface(shape)
        fine = np.zeros((3, *surface.mask.shape), np.float32)
        fine[:2, surface.mask], fine[2] = surface.pattern.T, surface.mask
        maps = self._shrink(fine)[0, 0]
        maps[:2] /= maps[2].clip(1e-6)
        return maps

    def _compose(self, objects: list[list[int]], light: int) -> Floats:
        pad, body = self._pad, self._body
        floor = self._floor.copy()
        for _, shape, _, x, y, dx, dy in objects:
            floor[y : y + 2 * pad, x : x + 2 * pad] *= self._shadows(shape, light)[dy, dx]
        canvas = np.stack([floor] * 3)
        for color, shape, texture, x, y, dx, dy in objects:
            tint, white, clear = self._sprites(shape, texture, light)[dy, dx]
            patch = canvas[:, y + pad - body : y + pad + body, x + pad - body : x + pad + body]
            patch *= clear
            patch += _RGB[color] * tint + white
        return canvas[:, pad:-pad, pad:-pad]

    def _grid(self, half: int) -> Floats:
        samples = np.arange(-half * self._samples, half * self._samples, dtype=np.float32) + 0.5
        return samples / np.float32(self._samples * RADIUS * self._scale)

    def _shrink(self, fine: Floats) -> Floats:
        """Average samples [..., S, S] to pixels, at each sub-pixel offset: [dy, dx, ..., s, s]."""
        k, shifts = self._samples, np.arange(self._phases) * self._samples // self._phases
        rows = np.stack([np.roll(fine, shift, -2) for shift in shifts])
        rows = np.sum([rows[..., i::k, :] for i in range(k)], 0)
        both = np.stack([np.roll(rows, shift, -1) for shift in shifts], 1)
        return np.sum([both[..., i::k] for i in range(k)], 0) / k**2

    def _make_sprites(self, shape: int, texture: int, light: int) -> Floats:
        key = shading.key_light(light)
        sprites = self._shrink(shading.shade(self._surface(shape), TEXTURES[texture], key))
        sprites[:, :, 1] *= 255
        sprites[:, :, 2] = 1 - sprites[:, :, 2]
        return sprites

    def _make_shadows(self, shape: int, light: int) -> Floats:
        key = shading.key_light(light)
        return 1 - self._shrink(shading.shadow(SHAPES[shape], key, self._grid(self._pad)))
