"""Drawing a sprite onto a picture at any place, size and angle."""

import math

from numba import njit

from seqbench.data.scenes.solids import Floats


@njit
def stamp(
    canvas: Floats, sprite: Floats, color: Floats, centre: Floats, half_side: float, axes: Floats
) -> None:
    """Lay a square sprite over the canvas, with bilinear interpolation.

    Args:
        canvas: [H, W, 3], which is changed in place.
        sprite: [S, S, 3]: the share of `color`, the white added to it, and the coverage.
        color: Red, green and blue, from 0 to 255.
        centre: X and y of the sprite's middle on the canvas, in pixels.
        half_side: Half of the sprite's side on the canvas, in pixels.
        axes: [2, 2]: the directions on the canvas of the sprite's x and y, as unit rows.
    """
    height, width, _ = canvas.shape
    side = len(sprite)
    reach = half_side * (abs(axes[0, 0]) + abs(axes[0, 1]))
    zoom, middle = side / (2 * half_side), (side - 1) / 2
    for y in range(max(0, int(centre[1] - reach)), min(height, math.ceil(centre[1] + reach))):
        for x in range(max(0, int(centre[0] - reach)), min(width, math.ceil(centre[0] + reach))):
            dx, dy = (x + 0.5 - centre[0]) * zoom, (y + 0.5 - centre[1]) * zoom
            u = middle + axes[0, 0] * dx + axes[0, 1] * dy
            v = middle + axes[1, 0] * dx + axes[1, 1] * dy
            if not (0 <= u < side - 1 and 0 <= v < side - 1):
                continue
            coverage = _between(sprite, u, v, 2)
            if coverage > 0:
                tint, white = _between(sprite, u, v, 0), 255 * _between(sprite, u, v, 1)
                for c in range(3):
                    canvas[y, x, c] = canvas[y, x, c] * (1 - coverage) + tint * color[c] + white


@njit(inline="always")
def _between(sprite: Floats, u: float, v: float, layer: int) -> float:
    """Interpolate one layer of the sprite at column u and row v."""
    column, row = int(u), int(v)
    right, down = u - column, v - row
    upper = sprite[row, column, layer] * (1 - right) + sprite[row, column + 1, layer] * right
    lower = (
        sprite[row + 1, column, layer] * (1 - right) + sprite[row + 1, column + 1, layer] * right
    )
    return upper * (1 - down) + lower * down
