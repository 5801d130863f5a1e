"""Endless classes of surface patterns, painted on pictures of plain solids.

A class is a random tile of dark and light cells. The solids are rendered once, and painting is a
look-up through each solid's surface coordinates, so nothing is stored for a task.
"""

import math
from functools import cache, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqbench.data.keyed import KeyedRandom
from seqbench.data.scenes.descriptions import SOLID_FRAME, describe_solids
from seqbench.data.scenes.features import SHAPES
from seqbench.data.scenes.render import Renderer
from seqbench.data.splits import SPLITS

Ints = NDArray[np.int64]

SIDE = 32  # of a picture
_STEPS = 24  # along a tile's side
_PERIOD = 2.0  # that side in the units of `Surface.pattern`: about 14 pixels
_KEPT, _WHITE = 0.5, 0.55  # of a solid's own light, and the white that a light cell adds


def _cells(random: KeyedRandom) -> Ints:
    """Return the cell of each step along a tile's side, which has three to six of uneven width."""
    n = int(random.integers(3, 7, 1)[0])
    reach = _STEPS // n // 4
    starts = np.arange(1, n) * _STEPS // n + random.integers(-reach, reach + 1, n - 1)
    return np.searchsorted(starts, np.arange(_STEPS), "right")


def draw_tiles(random: KeyedRandom, n: int) -> Tensor:
    """Return n random tiles, as the white that they add at each place [n, 2 · steps, 2 · steps].

    A tile is a grid of cells, which may lean either way. A quarter to three quarters of them are
    light. It is repeated twice in each direction, so that an offset needs no wrapping.
    """
    v, u = np.mgrid[:_STEPS, :_STEPS]
    tiles = []
    for _ in range(n):
        rows, columns, lean = _cells(random), _cells(random), random.integers(-1, 2, 1)
        shape = rows[-1] + 1, columns[-1] + 1
        count = shape[0] * shape[1]
        fewest, most = math.ceil(count / 4), 3 * count // 4
        light = random.permutations(count) < random.integers(fewest, most + 1, 1)
        tiles.append(light.reshape(shape)[rows[v], columns[(u + lean * v) % _STEPS]])
    fine = torch.from_numpy(np.array(tiles, np.float32))
    for axis in (1, 2):  # softened, as a pixel covers more than a point of the surface
        fine = (fine.roll(-1, axis) + fine + fine.roll(1, axis)) / 3
    return _WHITE * fine.repeat(1, 2, 2)


def draw_offsets(random: KeyedRandom, n: int) -> Ints:
    """Return n random offsets, each as a number of steps through a flattened tile."""
    return random.integers(0, _STEPS, n, 2) @ np.array([2 * _STEPS, 1])


@cache
def _renderer() -> Renderer:
    return Renderer(SOLID_FRAME, SIDE, SIDE)


@lru_cache(8)
def places(n: int, data_seed: int, split: str) -> Ints:
    """Return the shape, column and row of the solid in each plain picture, as [n, 3]."""
    solids = describe_solids(n, data_seed, SPLITS.index(split))
    pixels, _ = _renderer().placed(solids)
    return np.column_stack([solids.features[:, 0, 1], pixels[:, 0]])


@cache
def _surfaces(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each pixel's place in a flattened tile and its coverage, as [shape, row, column].

    The maps have a margin, so that a picture is a window of them wherever its solid lies.
    """
    maps = np.stack([_renderer().surface(shape) for shape in range(len(SHAPES))])
    margin = SIDE - maps.shape[-1] // 2
    maps = np.pad(maps, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    u, v = np.floor(maps[:, :2] * (_STEPS / _PERIOD)).astype(np.int32).swapaxes(0, 1) % _STEPS
    steps, coverage = torch.from_numpy(v * 2 * _STEPS + u), torch.from_numpy(maps[:, 2].copy())
    return steps.contiguous().to(device), coverage.to(device)


def _windows(maps: Tensor, shape: Tensor, top: Tensor, left: Tensor) -> Tensor:
    """Return a window [N, 1, SIDE, SIDE] of each shape's map. Copying whole rows is fastest."""
    _, height, width = maps.shape
    rows = (shape * height + top)[:, None] + torch.arange(SIDE, device=maps.device)
    starts = (rows * width + left[:, None]).flatten()
    return maps.flatten().unfold(0, SIDE, 1).index_select(0, starts).view(-1, 1, SIDE, SIDE)


def paint(tiles: Tensor, images: Tensor, draws: Tensor) -> Tensor:
    """Paint a tile on the solid of each image, in place, and return the images.

    `draws` [N, 5] has each image's tile, its row of `places`, and its offset.
    """
    tile, shape, x, y, offset = draws.T
    steps, coverage = (_windows(m, shape, SIDE - y, SIDE - x) for m in _surfaces(images.device))
    steps += (tile * tiles[0].numel() + offset).int().view(-1, 1, 1, 1)
    white = tiles.to(images.device).flatten().index_select(0, steps.flatten()).view_as(coverage)
    white *= coverage
    kept = coverage.mul_(_KEPT - 1).add_(1)
    return images.mul_(kept).add_(white).clamp_(max=1)
