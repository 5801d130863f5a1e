"""Ray casting and lighting of one solid, seen by an orthographic camera.

A `grid` holds the screen coordinates of the samples along one side of a square window around the
object's centre, in the solids' units.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from seqbench.data.scenes.descriptions import LIGHTS
from seqbench.data.scenes.materials import MATERIALS, PERIOD
from seqbench.data.scenes.solids import SOLIDS, Camera, Floats, unit

BODY_REACH = 1.15  # half the side of the window that holds any solid
SHADOW_REACH = 2.2  # and any shadow
FIXED_CAMERA = Camera()


@dataclass(frozen=True)
class Surface:
    """What the camera sees of a solid. The P rows follow the true entries of `mask`."""

    mask: np.ndarray  # [S, S]
    points: Floats  # [P, 3]
    normals: Floats  # [P, 3]
    pattern: Floats  # [P, 2]
    camera: Camera


def key_light(light: int) -> Floats:
    """Return the direction to one of the lights of the scenes with fixed poses."""
    return light_from(-66 + 26 * light / (LIGHTS - 1), 50 + 4 * (-1) ** light)


def light_from(azimuth: float, elevation: float) -> Floats:
    """Return the direction to a light. Angles are in degrees; azimuth 0 is behind the camera."""
    azimuth, elevation = math.radians(azimuth), math.radians(elevation)
    flat = math.cos(elevation)
    direction = [flat * math.sin(azimuth), math.sin(elevation), flat * math.cos(azimuth)]
    return np.array(direction, np.float32)


def _march(shape: str, x: Floats, y: Floats, camera: Camera) -> tuple[np.ndarray, Floats]:
    """Sphere-trace rays through points of the screen. Return which rays hit, and where."""
    distance = SOLIDS[shape].distance
    points = x[:, None] * camera.right + y[:, None] * camera.up + 2.2 * camera.eye
    hit = np.zeros(len(points), bool)
    live = np.arange(len(points))
    for _ in range(96):
        step = distance(points[live])
        points[live] -= step[:, None] * camera.eye
        hit[live[step < 1e-3]] = True
        live = live[(step >= 1e-3) & (points[live] @ camera.eye > -1.5)]
    return hit, points


@cache
def _centre_height(shape: str, camera: Camera) -> float:
    """Return how far above the solid's foot the middle of its outline is on the screen."""
    x, y = np.mgrid[-1.3:1.3:53j, -1:2.5:141j].reshape(2, -1).astype(np.float32)
    heights = y[_march(shape, x, y, camera)[0]]
    return round(float(heights.min() + heights.max()) / 2, 2)


def _screen(shape: str, grid: Floats, camera: Camera) -> tuple[Floats, Floats]:
    x, y = np.meshgrid(grid, _centre_height(shape, camera) - grid)
    return x.ravel(), y.ravel()


def cast(shape: str, grid: Floats, camera: Camera = FIXED_CAMERA) -> Surface:
    """Cast a ray through each point of the grid, and return the surface that the rays hit."""
    solid = SOLIDS[shape]
    hit, points = _march(shape, *_screen(shape, grid, camera), camera)
    points = points[hit]
    nudges = 4e-3 * np.eye(3, dtype=np.float32)
    normals = unit(
        solid.distance(points[:, None] + nudges) - solid.distance(points[:, None] - nudges)
    )
    pattern = solid.unwrap(points, normals, camera) / PERIOD
    return Surface(hit.reshape(len(grid), len(grid)), points, normals, pattern, camera)


def shade(surface: Surface, texture: str, light: Floats) -> Floats:
    """Return [3, S, S]: the share of the object's colour, the white added, and the coverage."""
    normals, camera = surface.normals, surface.camera
    key = light @ camera.orbit
    finish = MATERIALS[texture](*surface.pattern.T)
    sky = 0.42 + 0.12 * normals[:, 1] + 0.1 * np.maximum(normals @ camera.eye, 0)
    lit = sky * (1 - 0.22 * np.exp(-5 * surface.points[:, 1])) + 0.55 * np.maximum(normals @ key, 0)

    # A flat face would mirror one direction only. Bent normals spread the surroundings over it.
    bent = unit(normals + 0.42 * (surface.points - surface.points.mean(0)))
    mirrored = (2 * (bent @ camera.eye)[:, None] * bent - camera.eye) @ camera.orbit.T
    bands = 0.8 + 0.45 * np.tanh(2.5 * np.sin(4.6 * mirrored[:, 1] + 1.5 * mirrored[:, 0] - 0.6))
    brightest = bent[np.argmax(bent @ unit(key + 2 * camera.eye))]
    highlight = np.maximum(bent @ brightest, 0) ** 45

    layers = np.zeros((3, *surface.mask.shape), np.float32)
    layers[0][surface.mask] = finish.tint * (lit + finish.mirror * (bands - lit))
    layers[1][surface.mask] = finish.white * (0.35 + 0.7 * lit) + 0.7 * finish.gloss * highlight
    layers[2] = surface.mask
    return layers


def shadow(shape: str, light: Floats, grid: Floats, camera: Camera = FIXED_CAMERA) -> Floats:
    """Return the share of the floor's light that the solid blocks, as [S, S]."""
    coarse = np.linspace(-SHADOW_REACH, SHADOW_REACH, 72, dtype=np.float32)
    x, y = _screen(shape, coarse, camera)
    depth = y / np.float32(-math.sin(math.radians(camera.elevation)))
    floor, key = np.stack([x, np.zeros_like(x), depth], 1) @ camera.orbit, light @ camera.orbit
    distance, steps = SOLIDS[shape].distance, np.geomspace(0.04, 2.8, 20, dtype=np.float32)
    # The narrowest angle by which a ray to the light misses the solid gives the penumbra.
    miss = (distance(floor[:, None] + steps[:, None] * key) / steps).min(1)
    cast_shadow = 1 / (1 + np.exp(np.clip(miss / 0.04, -30, 30)))
    contact = np.exp(-np.maximum(distance(floor), 0) / 0.14)
    dark = (1 - (1 - 0.3 * cast_shadow) * (1 - 0.3 * contact)).reshape(len(coarse), -1)
    at = (grid + SHADOW_REACH) / (coarse[1] - coarse[0])
    smooth = ndimage.gaussian_filter(dark, 0.7)
    return ndimage.map_coordinates(smooth, np.meshgrid(at, at, indexing="ij"), order=1)
