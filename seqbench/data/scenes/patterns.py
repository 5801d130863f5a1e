"""Endless classes of surface patterns, painted on pictures of plain solids.

A class is a random tile of dark and light cells. The solids are rendered once, and painting is a
look-up through each solid's surface coordinates, so nothing is stored for a task.
"""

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
    """[steps]: the cell of each step along one side, which has three to six of uneven width."""
    n = int(random.integers(3, 7, 1)[0])
    reach = _STEPS // n // 4
    starts = np.arange(1, n) * _STEPS // n + random.integers(-reach, reach + 1, n - 1)
    return np.searchsorted(starts, np.arange(_STEPS), "right")


def draw_tiles(random: KeyedRandom, n: int) -> Tensor:
    """[n, 2 · steps, 2 · steps]: the white at each place. Laid twice, so an offset needs no wrap.

    A tile is a grid of cells, which may lean either way. A quarter to three quarters are light.
    """
    v, u = np.mgrid[:_STEPS, :_STEPS]
    tiles = []
    for _ in range(n):
        rows, columns, lean = _cells(random), _cells(random), random.integers(-1, 2, 1)
        shape = rows[-1] + 1, columns[-1] + 1
        count = shape[0] * shape[1]
        light = random.permutations(count) < random.integers(-(-count // 4), 3 * count // 4 + 1, 1)
        tiles.append(light.reshape(shape)[rows[v], columns[(u + lean * v) % _STEPS]])
    fine = torch.from_numpy(np.array(tiles, np.float32))
    for axis in (1, 2):  # softened, as a pixel covers more than a point of the surface
        fine = (fine.roll(-1, axis) + fine + fine.roll(1, axis)) / 3
    return _WHITE * fine.repeat(1, 2, 2)


def draw_offsets(random: KeyedRandom, n: int) -> Ints:
    """[n], as steps through a flattened tile."""
    return random.integers(0, _STEPS, n, 2) @ np.array([2 * _STEPS, 1])


@cache
def _renderer() -> Renderer:
    return Renderer(SOLID_FRAME, SIDE, SIDE)


@lru_cache(8)
def places(n: int, data_seed: int, split: str) -> Ints:
    """[n, 3]: the shape, column and row of the solid in each plain picture."""
    solids = describe_solids(n, data_seed, SPLITS.index(split))
    pixels, _ = _renderer().placed(solids)
    return np.column_stack([solids.features[:, 0, 1], pixels[:, 0]])


@cache
def _surfaces(device: torch.device) -> tuple[Tensor, Tensor]:
    """[shape, row, column, side, side]: each pixel's place in a flattened tile, and its coverage.

    They are views, with a window for each place at which a solid's centre can be.
    """
    maps = np.stack([_renderer().surface(shape) for shape in range(len(SHAPES))])
    margin = SIDE - maps.shape[-1] // 2
    maps = np.pad(maps, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    u, v = np.floor(maps[:, :2] * (_STEPS / _PERIOD)).astype(np.int64).swapaxes(0, 1) % _STEPS
    both = (torch.from_numpy(each).to(device) for each in (v * 2 * _STEPS + u, maps[:, 2].copy()))
    steps, coverage = (each.unfold(1, SIDE, 1).unfold(2, SIDE, 1) for each in both)
    return steps, coverage


def paint(tiles: Tensor, images: Tensor, draws: Tensor) -> Tensor:
    """`draws` [N, 5] has each image's tile, its row of `places`, and its offset."""
    tile, shape, x, y, offset = draws.T
    steps, coverage = (each[shape, SIDE - y, SIDE - x] for each in _surfaces(images.device))
    steps += (tile * tiles[0].numel() + offset)[:, None, None]
    white = tiles.to(images.device).flatten().index_select(0, steps.flatten()).view_as(coverage)
    kept = 1 - (1 - _KEPT) * coverage
    return images.mul_(kept[:, None]).add_((white * coverage)[:, None]).clamp_(max=1)
