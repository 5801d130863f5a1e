"""The ten solids as distance fields, each resting on the floor y = 0 in its fixed pose.

x points right, y up and z towards the camera. One unit is `scenes.RADIUS` layout units.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_BEVEL = 0.012


@dataclass(frozen=True)
class Camera:
    """An orthographic camera that looks down at a solid. Angles are in degrees.

    A solid is turned by moving the camera and the light around it, which gives the same picture.
    """

    elevation: float = 32
    azimuth: float = 0

    @cached_property
    def orbit(self) -> Floats:
        """The matrix that carries row vectors around the vertical axis with the camera."""
        return _turn(self.azimuth)

    @cached_property
    def right(self) -> Floats:
        """The direction that points right on the screen."""
        return self.orbit[0]

    @cached_property
    def up(self) -> Floats:
        """The direction that points up on the screen."""
        angle = math.radians(self.elevation)
        return np.array([0, math.cos(angle), -math.sin(angle)], np.float32) @ self.orbit

    @cached_property
    def eye(self) -> Floats:
        """The direction from the solid to the camera."""
        angle = math.radians(self.elevation)
        return np.array([0, math.sin(angle), math.cos(angle)], np.float32) @ self.orbit


@dataclass(frozen=True)
class Solid:
    """A shape, given by its distance field and by how textures are laid on it."""

    distance: Callable[[Floats], Floats]  # points [..., 3] -> signed distances, never too long
    unwrap: Callable[[Floats, Floats, Camera], Floats]  # points, normals [P, 3] -> pattern [P, 2]


def unit(vectors: Floats) -> Floats:
    """Return the vectors scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _intersect(*distances: Floats) -> Floats:
    """Return a smooth maximum of the distances, which rounds the edges a little."""
    stacked = np.stack(distances)
    top = stacked.max(0)
    return top + _BEVEL * np.log(np.exp(np.maximum((stacked - top) / _BEVEL, -30)).sum(0))


def _turn(yaw: float, pitch: float = 0) -> Floats:
    """Return the matrix that tips row vectors about x by `pitch`, then turns them by `yaw`."""
    (cy, sy), (cp, sp) = ((math.cos(a), math.sin(a)) for a in map(math.radians, (yaw, pitch)))
    about_x = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]], np.float32)
    return about_x @ np.array([[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]], np.float32)


def _on_face(points: Floats, normals: Floats, camera: Camera) -> Floats:
    """Lay the pattern on flat faces, upright, stretched where a face is seen at a slant.

    Without the stretch its period would fall below what 64x48 pixels can show.
    """
    # Walls use the true vertical. Sloping faces use the screen's, so that stripes do not fan out.
    upright = np.where(np.abs(normals[:, 1:2]) < 0.01, np.array([0, 1, 0], np.float32), camera.up)
    across = unit(np.cross(upright, normals) + 1e-3 * camera.right)
    axes = np.stack([across, np.cross(normals, across)], 1)  # [P, 2, 3]
    seen = np.sqrt(1 - np.minimum((axes @ camera.eye) ** 2, 1))
    return np.einsum("pij,pj->pi", axes, points) * seen**0.8


def _polyhedron(normals: object, reach: object, height: float, pose: Floats) -> Solid:
    """Return a solid whose faces are `reach` away from a centre `height` above the floor."""
    faces = unit(np.array(normals, np.float32)) @ pose
    offsets = np.array(reach, np.float32) + faces[:, 1] * height
    centre = np.array([0, height, 0], np.float32)

    def distance(points: Floats) -> Floats:
        return _intersect(*np.moveaxis(points @ faces.T - offsets, -1, 0))

    def unwrap(points: Floats, _: Floats, camera: Camera) -> Floats:
        return _on_face(points - centre, faces[(points @ faces.T - offsets).argmax(-1)], camera)

    return Solid(distance, unwrap)


def _box(x: float, y: float, z: float, yaw: float) -> Solid:
    return _polyhedron(np.vstack([np.eye(3), -np.eye(3)]), [x, y, z] * 2, y, _turn(yaw))


def _pyramid(half: float, height: float) -> Solid:
    sides = [(height * x, half, height * z) for x, z in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    reach = half * height / math.hypot(half, height)
    return _polyhedron([*sides, (0, -1, 0)], [reach] * 4 + [0], 0, _turn(-22))


def _octahedron(radius: float) -> Solid:
    normals = list(itertools.product((1, -1), repeat=3))
    return _polyhedron(normals, radius / math.sqrt(3), radius, _turn(12, -20))


def _dodecahedron(reach: float) -> Solid:
    ring = [(2 * math.sin(a), 1, 2 * math.cos(a)) for a in np.arange(5) * 2 * math.pi / 5]
    upper = np.array([(0, 1, 0), *ring])
    return _polyhedron(np.vstack([upper, -upper]), reach, 1.2 * reach, _turn(0, 20))


def _ellipsoid(long: float, short: float, yaw: float) -> Solid:
    radii, pose = np.array([long, short, short], np.float32), _turn(yaw)
    centre = np.array([0, short, 0], np.float32)

    def distance(points: Floats) -> Floats:
        return (np.linalg.norm((points - centre) @ pose.T / radii, axis=-1) - 1) * short

    def unwrap(points: Floats, normals: Floats, camera: Camera) -> Floats:
        # Stereographic: marks keep their form and shrink towards the outline.
        flat = (points - centre) @ np.stack([camera.right, camera.up], 1)
        return flat * (1.6 / (1 + 0.7 * normals @ camera.eye))[:, None]

    return Solid(distance, unwrap)


def _lathe(bottom: float, top: float, height: float) -> Solid:
    """Return a cylinder or a cone with these radii at its bottom and its top."""
    slope = (bottom - top) / height

    def distance(points: Floats) -> Floats:
        x, y, z = np.moveaxis(points, -1, 0)
        side = (np.hypot(x, z) - bottom + slope * y) / math.hypot(1, slope)
        return _intersect(side, -y, y - height)

    def unwrap(points: Floats, normals: Floats, camera: Camera) -> Floats:
        x, y, z = (points @ camera.orbit.T).T
        side = np.stack([np.arctan2(x, z) * np.hypot(x, z) * 0.85, y * (0.88 + slope / 2)], 1)
        return np.where(normals[:, 1:2] > 0.9, np.stack([x, -0.6 * z], 1), side)

    return Solid(distance, unwrap)


def _torus(ring: float, tube: float, pitch: float) -> Solid:
    pose = _turn(0, pitch)
    centre = np.array([0, tube + ring * math.sin(math.radians(pitch)), 0], np.float32)

    def distance(points: Floats) -> Floats:
        x, y, z = np.moveaxis((points - centre) @ pose.T, -1, 0)
        return np.hypot(np.hypot(x, z) - ring, y) - tube

    def unwrap(points: Floats, normals: Floats, camera: Camera) -> Floats:
        return (points - centre + 0.08 * normals**3) @ np.stack([camera.right, camera.up], 1)

    return Solid(distance, unwrap)


SOLIDS = {
    "cube": _box(0.7, 0.7, 0.7, yaw=-20),
    "sphere": _ellipsoid(0.72, 0.72, yaw=0),
    "cylinder": _lathe(0.62, 0.62, height=1.65),
    "pyramid": _pyramid(0.8, height=1.55),
    "cone": _lathe(0.72, 0, height=2.05),
    "torus": _torus(0.72, 0.33, pitch=16),
    "rectangular box": _box(0.98, 0.42, 0.36, yaw=-14),
    "ellipsoid": _ellipsoid(1.22, 0.54, yaw=38),
    "octahedron": _octahedron(1.1),
    "dodecahedron": _dodecahedron(0.87),
}
