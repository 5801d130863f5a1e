"""A board's curves as coordinates for the page's SVG.

A plotting library's SVG changes with its version, and the committed page must not.
"""

import math
from typing import Any

from seqbench.leaderboard.boards import Board

WIDTH, HEIGHT, _LEFT, _BOTTOM, _MARGIN = 480, 240, 62, 38, 10
GREY = "#59636e"  # of the reference baselines
_MAX_RANKED = 6
_DASHES = ("none", "7 3", "2 2", "9 3 2 3", "4 4", "12 3")


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Return evenly spaced round numbers that enclose the range."""
    rough = max((high - low) / 5, least_step) or abs(high) / 5 or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough)
    first = math.floor(low / step)
    return [round(step * n, 10) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(board: Board, colours: dict[str, str]) -> dict[str, Any] | None:
    """Return the chart of the best entries and the reference baselines, if any has a curve."""
    rows = [row for row in (*board["rows"][:_MAX_RANKED], *board["references"]) if row["curve"]]
    if not rows:
        return None
    xs, ys = zip(*(point for row in rows for point in row["curve"]), strict=True)
    across, up = _ticks(min(xs), max(xs), least_step=1), _ticks(min(ys), max(ys))

    def x(value: float) -> float:
        share = (value - across[0]) / (across[-1] - across[0])
        return round(_LEFT + share * (WIDTH - _LEFT - 2 * _MARGIN), 1)

    def y(value: float) -> float:
        share = (value - up[0]) / (up[-1] - up[0])
        return round(HEIGHT - _BOTTOM - share * (HEIGHT - _BOTTOM - _MARGIN), 1)

    ranked = len(board["rows"])
    return {
        "note": f"The best {_MAX_RANKED} of {ranked} entries." if ranked > _MAX_RANKED else "",
        "size": (WIDTH, HEIGHT),
        "axes": board["axes"],
        "across": [(x(each), f"{each:,g}") for each in across],
        "up": [(y(each), f"{each:,g}") for each in up],
        "lines": [
            {
                "name": row["name"],
                "colour": colours.get(row["name"], GREY),
                "dashes": _DASHES[n % len(_DASHES)],
                "points": " ".join(f"{x(a)},{y(b)}" for a, b in row["curve"]),
            }
            for n, row in enumerate(rows)
        ],
    }
