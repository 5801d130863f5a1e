"""What the figures across runs share."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox, BboxTransformTo, TransformedBbox
from numpy.typing import ArrayLike, NDArray

from seqbench.records.groups import Group
from seqbench.records.record import Record
from seqbench.reports import rendering
from seqbench.reports.tables import methods

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Plot:
    kind: str
    subject: str
    caption: str
    draw: Callable[[], Figure]

    def rendered(self, *formats: str) -> list[bytes]:
        return rendering.rendered(self.draw, formats)


def panels(title: str, rows: int, columns: int, width: float = 8.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, 0.5 + 2.8 * rows), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(width * 12)))
    return figure, figure.subplots(rows, columns)


def keyed_panels(title: str, rows: int) -> tuple[Figure, Any]:
    """Two columns, each with room for the key of `shades`, for plain numbers on the axes.

    The margins are fixed, because fitting them to the labels takes as long as all the drawing.
    """
    heading = textwrap.fill(title, 96)
    width, top, bottom = 8.0, 0.48 + 0.17 * heading.count("\n"), 0.45  # inches
    height = top + 2.35 * rows + 0.55 * (rows - 1) + bottom
    figure = Figure(figsize=(width, height))
    figure.suptitle(heading, y=1 - 0.05 / height)
    margins = {"left": 0.66 / width, "right": 1 - 0.62 / width, "wspace": 1.12 / 2.8}
    margins |= {"top": 1 - top / height, "bottom": bottom / height, "hspace": 0.55 / 2.35}
    grid = figure.subplots(rows, 2, gridspec_kw=margins)
    for axes in figure.axes:
        axes.xaxis.set_label_coords(0.5, -0.115)
        axes.yaxis.set_label_coords(-0.175, 0.5)
    return figure, grid


def counted(records: Sequence[Record]) -> str:
    censored = sum(record.status == "censored" for record in records)
    runs = f"{len(records)} runs" if records[1:] else "1 run"
    return f"{runs}, {censored} censored" if censored else runs


def labels(groups: Sequence[Group]) -> list[str]:
    """For the lines of one id's groups."""
    return [
        f"{method} ({counted(list(group.runs.values()))})"
        for group, method in zip(groups, methods(groups), strict=True)
    ]


def band(axes: Axes, x: ArrayLike, runs: Floats, geometric: bool = False, **style: Any) -> None:
    """The mean of runs [run, x] with ±1 SEM around it.

    NaN is a run that has no value there. A point that lacks such a run is drawn open.
    """
    values, back = (np.log(runs), np.exp) if geometric else (runs, np.asarray)
    known = np.isfinite(values)
    n = known.sum(0)
    with np.errstate(invalid="ignore"):  # 0 / 0 where too few runs have a value
        mean = values.sum(0, where=known) / n
        error = np.sqrt(((values - mean) ** 2).sum(0, where=known) / (n * (n - 1)))
    (line,) = axes.plot(x, back(mean), **style)
    if style.get("marker") and (lacking := n < len(runs)).any():
        points = np.asarray(x)[lacking], back(mean)[lacking]
        axes.scatter(*points, 22, "white", edgecolors=line.get_color(), zorder=3)
    ends = back(mean - error), back(mean + error)
    axes.fill_between(x, *ends, color=line.get_color(), alpha=0.18, linewidth=0)


def mark(axes: Axes, where: NDArray[np.bool_], meaning: str) -> None:
    """Crosses on those points of the line that was drawn last, with their meaning as a key."""
    if where.any():
        x, y = np.asarray(axes.lines[-1].get_xydata())[where].T
        axes.scatter(x, y, 26, "black", marker="x", linewidths=0.7, zorder=4)
        axes.set_title(f"× {meaning}", loc="right", fontsize=8)


def carried(curves: Sequence[Sequence[float]]) -> Floats:
    """[run, step]. A run that ended sooner keeps its last value, so that it is not dropped."""
    longest = max(map(len, curves))
    return np.array([np.pad(np.array(c, float), (0, longest - len(c)), "edge") for c in curves])


def shades(figure: Figure, axes: Any, colormap: str, n: int, label: str) -> list[Any]:
    """Colours for 1 to n, and their key to the right of the axes, or of a column of them."""
    colors = [*map(tuple, matplotlib.colormaps[colormap].resampled(n)(range(n)))]
    # Plain shapes, since a colour bar costs as much as another panel.
    top, bottom = np.ravel(axes)[[0, -1]]
    span = BboxTransformTo(
        TransformedBbox(Bbox.union([top.get_position(), bottom.get_position()]), figure.transFigure)
    )
    beside = top.transAxes if top is bottom else span
    cells = [Rectangle((1.04, i / n), 0.045, 1 / n) for i in range(n)]
    key = PatchCollection(cells, facecolor=colors, edgecolor="face", lw=0.2, transform=beside)
    style: Any = {"transform": beside, "va": "center", "clip_on": False}
    top.add_collection(key, autolim=False).set_clip_on(False)
    for i in range(0, n, -(-n // 12)):
        top.text(1.1, (i + 0.5) / n, str(i + 1), **style)
    top.text(1.19, 0.5, label, rotation=90, ha="center", **style)
    return colors


def log_axis(axis: Axis) -> None:
    """Call it once the lines are drawn."""
    if not np.isfinite(ends := axis.get_data_interval()).all() or ends[1] <= 0:
        return
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    if high > 2.5 * low:
        axis.set_major_locator(LogLocator(subs=steps))
    else:
        axis.set_major_locator(matplotlib.ticker.AutoLocator())
    short = EngFormatter(sep="")
    axis.set_major_formatter(FuncFormatter(lambda x, _: short(x) if x >= 1000 else f"{x:g}"))
    axis.set_minor_locator(NullLocator())


def legend(figure: Figure, axes: Axes) -> None:
    """Below the panels, which keep their size."""
    lines = [line for line in axes.get_lines() if line.get_gid()]
    room = int(14 * figure.get_figwidth())  # characters
    names = [textwrap.fill(str(line.get_gid()), room) for line in lines]
    columns = 2 if max(map(len, names), default=0) < 0.42 * room else 1
    figure.legend(lines, names, loc="outside lower center", ncols=columns)
    rows = sum(name.count("\n") + 1 for name in names)
    figure.set_figheight(figure.get_figheight() + 0.18 * -(-rows // columns))
