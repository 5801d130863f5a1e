"""Drawing figures in our style, and turning them into the bytes of files at the least cost."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager
from PIL import Image

_DPI = 150
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or else each drawing measures the axes again to place their titles
    "figure.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "text.parse_math": False,  # users' names stay text
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "ps.fonttype": 42,
}
_FONT, _CUT_FONT = "DejaVu Sans", "DejaVu Sans, cut down"
_COMMON = [*range(32, 127), *map(ord, "±×−")]


class _PrintFigure(Figure):
    """A figure that keeps our style when it is saved, and shows in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        if matplotlib.rcParams["savefig.dpi"] == "figure":
            options.setdefault("dpi", 2 * _DPI)
        with matplotlib.rc_context(_STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()


def drawn(draw: Callable[[], Figure]) -> Figure:
    """Call `draw` in our style, and return a figure that keeps the style when it is saved."""
    with matplotlib.rc_context(_STYLE):
        figure = draw()
        if type(figure) is Figure:  # any family's, however it was made
            figure.__class__ = _PrintFigure
        for axes in figure.axes:  # ticks are made on first use, in the style of that moment
            axes.xaxis.get_major_ticks()
            axes.yaxis.get_major_ticks()
        return figure


def rendered(draw: Callable[[], Figure], formats: Sequence[str]) -> list[bytes]:
    """Call `draw` in our style, and return the bytes of the figure's file in each format."""
    with matplotlib.rc_context(_STYLE | _font()):
        figure = draw()
        figure.set_dpi(_DPI)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        figure.set_layout_engine(None)  # `savefig` would lay it out again, and draw it twice
        return [_png(canvas) if kind == "png" else _saved(figure, kind) for kind in formats]


def _png(canvas: FigureCanvasAgg) -> bytes:
    picture, file = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), io.BytesIO()
    if not any(axes.images for axes in canvas.figure.axes):
        # Lines and text look the same in 256 colours, at a third of the size.
        picture = picture.quantize(method=Image.Quantize.FASTOCTREE)
    picture.save(file, "png", dpi=(_DPI, _DPI))
    return file.getvalue()


def _saved(figure: Figure, kind: str) -> bytes:
    file, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else None
    figure.savefig(file, format=kind, dpi=_DPI, metadata=undated)
    return file.getvalue()


def _font() -> dict[str, list[str]]:
    """Return the matplotlib settings that use a cut-down copy of the default font.

    Each PDF cuts its glyphs out of the font, which is slow with the whole font. So the font is cut
    down once, and rarer characters fall back on the whole.
    """
    if FontProperties().get_name() != _FONT:
        return {}
    _register_cut_font()
    return {"font.family": [_CUT_FONT, _FONT]}


@cache
def _register_cut_font() -> TemporaryDirectory[str]:
    """Write the cut-down font, and return its folder, which lasts while the cache holds it."""
    from fontTools import subset

    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    whole, cut = str(findfont(_FONT)), str(Path(folder.name, "font.ttf"))
    options = subset.Options(glyph_names=True, notdef_outline=True, legacy_kern=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=_COMMON)
    with subset.load_font(whole, options) as font:
        cutter.subset(font)
        font.save(cut)
    fontManager.ttflist += [
        # `findfont` resolves symbolic links, and the list of fonts does not.
        replace(each, name=_CUT_FONT, fname=cut if _is_same(each.fname, whole) else each.fname)
        for each in fontManager.ttflist
        if each.name == _FONT
    ]
    return folder


def _is_same(path: str, other: str) -> bool:
    return Path(path).resolve() == Path(other).resolve()
