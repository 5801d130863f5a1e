"""The ten textures. Each differs from the others in coarse structure, so 64x48 pixels show it.

Pattern coordinates u (across) and v (up) count periods, of about 4.5 pixels at that size.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from seqbench.data.scenes.solids import Floats

PERIOD = 0.48  # in the solids' units


@dataclass(frozen=True)
class Finish:
    """How a texture colours and reflects at each point of a surface."""

    tint: Floats | float = 1.0  # share of the object's colour
    white: Floats | float = 0.0  # share of white, for light marks
    gloss: Floats | float = 0.0  # strength of the highlight
    mirror: float = 0.0  # share of reflected surroundings


def _within(distance: Floats, width: float, soft: float = 0.025) -> Floats:
    return np.clip((width - distance) / (2 * soft) + 0.5, 0, 1)


def _off_grid(x: Floats) -> Floats:
    """Distance to the nearest whole number."""
    return np.abs(x - np.round(x))


def _light_marks(marks: Floats, gloss: float) -> Finish:
    return Finish(tint=0.92 - 0.8 * marks, white=0.92 * marks, gloss=gloss)


def _metal(u: Floats, v: Floats) -> Finish:
    return Finish(gloss=1.3, mirror=0.8)


def _rubber(u: Floats, v: Floats) -> Finish:
    return Finish()


def _chainmail(u: Floats, v: Floats) -> Finish:
    u, v = u / 1.5, v / 1.32
    radius = np.hypot(_off_grid(u + np.round(v) / 2), _off_grid(v) * 0.88)
    wire = np.abs(radius - 0.35)
    ring = _within(wire, 0.125)
    return Finish(tint=0.1 + ring * (1.15 - 1.5 * wire), gloss=0.25 * ring)


def _marble(u: Floats, v: Floats) -> Finish:
    across = (u + v) / 1.75 + 0.1 * np.sin(2.1 * (u - v)) + 0.03 * np.sin(7 * u - 4 * v)
    vein = _within(_off_grid(across), 0.13, soft=0.09)
    hair = _within(_off_grid(across + 0.5 + 0.12 * np.sin(3.3 * v - 2 * u)), 0.012, soft=0.02)
    return _light_marks(np.maximum(vein, 0.35 * hair), gloss=0.2)


_MAZE = np.array(
    [list(row) for row in ("###.##", "..#...", "#.###.", "#...#.", "###.#.", "#.....")]
) == "#"  # fmt: skip


def _maze(u: Floats, v: Floats) -> Finish:
    # Walls are the even rows and columns of the plan. Every one turns within a period or two.
    def cell(x: Floats) -> Floats:
        x = x / 0.92 + 1.22
        return (2 * np.floor(x) + (x % 1 > 0.45)) % len(_MAZE)

    wall = _MAZE[cell(v).astype(int), cell(u).astype(int)]
    return Finish(tint=(1.2 - 1.15 * wall).astype(np.float32))


def _metal_weave(u: Floats, v: Floats) -> Finish:
    a, b = np.sin(np.pi * (u + v) / 1.2), np.sin(np.pi * (u - v) / 1.2)
    over = _within(-a * b, 0, soft=0.12)
    return Finish(tint=0.16 + over * (0.8 + 0.25 * np.abs(a)), gloss=0.25 * over)


def _polka_dots(u: Floats, v: Floats) -> Finish:
    return _light_marks(_within(np.hypot(_off_grid(u), _off_grid(v)), 0.26), gloss=0.0)


def _rug(u: Floats, v: Floats) -> Finish:
    stripe = _within(_off_grid(v + 0.035 * np.sin(8 * np.pi * u)), 0.21)
    pile = 1 + 0.1 * np.sin(16 * np.pi * u) * np.sin(12 * np.pi * v)
    return Finish(tint=(1.05 - 0.85 * stripe) * pile)


def _bathroom_tiles(u: Floats, v: Floats) -> Finish:
    grout = _within(np.minimum(_off_grid(u / 1.25 + 0.5), _off_grid(v / 1.25 + 0.5)), 0.095)
    return _light_marks(grout, gloss=0.2)


def _wooden_planks(u: Floats, v: Floats) -> Finish:
    gap = _within(_off_grid(u + 0.5), 0.15)
    grain = np.sin(34 * u + 2.2 * np.sin(2.3 * v + 5 * np.round(u)))
    return Finish(tint=(1.0 + 0.09 * grain) * (1 - 0.86 * gap))


MATERIALS: dict[str, Callable[[Floats, Floats], Finish]] = {
    "metal": _metal,
    "rubber": _rubber,
    "chainmail": _chainmail,
    "marble": _marble,
    "maze": _maze,
    "metal weave": _metal_weave,
    "polka dots": _polka_dots,
    "rug": _rug,
    "bathroom tiles": _bathroom_tiles,
    "wooden planks": _wooden_planks,
}
