"""What the figures across runs share."""

import io
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray

from seqbench.records.groups import Group
from seqbench.records.record import Record
from seqbench.reports.tables import methods

Floats = NDArray[np.float64]

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "text.parse_math": False,  # users' names stay text
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@dataclass(frozen=True)
class Plot:
    kind: str
    subject: str
    caption: str
    draw: Callable[[], Figure]

    def rendered(self, *formats: str) -> list[bytes]:
        with matplotlib.rc_context(_STYLE):
            figure, files = self.draw(), [io.BytesIO() for _ in formats]
            for kind, file in zip(formats, files, strict=True):
                undated = {"CreationDate": None} if kind == "pdf" else None
                figure.savefig(file, format=kind, dpi=150, metadata=undated)
        return [file.getvalue() for file in files]


def panels(title: str, rows: int, columns: int, width: float = 8.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, 0.5 + 2.8 * rows), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(width * 12)))
    return figure, figure.subplots(rows, columns)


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
    known = np.ma.masked_invalid(np.log(runs) if geometric else runs)
    back = np.exp if geometric else np.asarray
    mean = known.mean(0).filled(np.nan)
    spread = ((known - mean) ** 2).sum(0) / (known.count(0) * (known.count(0) - 1))
    error = np.sqrt(spread.filled(np.nan))
    (line,) = axes.plot(x, back(mean), **style)
    if style.get("marker") and (lacking := known.count(0) < len(runs)).any():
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
    """Colours for 1 to n, and their key beside the axes."""
    colors = matplotlib.colormaps[colormap].resampled(n)
    key = ScalarMappable(BoundaryNorm(np.arange(n + 1) + 0.5, n), colors)
    bar = figure.colorbar(key, ax=axes, ticks=range(1, n + 1), label=label, aspect=30)
    bar.minorticks_off()
    return [colors(i) for i in range(n)]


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
    axis.set_minor_formatter(NullFormatter())


def legend(figure: Figure, axes: Axes) -> None:
    """Below the panels, which keep their size."""
    lines = [line for line in axes.get_lines() if line.get_gid()]
    room = int(14 * figure.get_figwidth())  # characters
    names = [textwrap.fill(str(line.get_gid()), room) for line in lines]
    columns = 2 if max(map(len, names), default=0) < 0.42 * room else 1
    figure.legend(lines, names, loc="outside lower center", ncols=columns)
    rows = sum(name.count("\n") + 1 for name in names)
    figure.set_figheight(figure.get_figheight() + 0.18 * -(-rows // columns))
