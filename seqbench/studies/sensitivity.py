"""The figure that shows how a tuning's result depends on each option."""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqbench.files import atomic_write
from seqbench.studies.tuning import Setting
from seqbench.text import printable

_MAX_METHODS, _MAX_OPTIONS = 30, 6


def _value(setting: Setting, option: str) -> Any:
    assert setting.job.planned
    return setting.job.planned[0].settings.get(option)


def varied(settings: list[Setting]) -> list[str]:
    """Return the names of the options whose values differ between the settings."""
    names = dict.fromkeys(
        k for each in settings if each.job.planned for k in each.job.planned[0].settings
    )
    return [name for name in names if len({repr(_value(each, name)) for each in settings}) > 1]


@rc_context({"text.parse_math": False})  # users' names stay text
def save_sensitivity(methods: dict[str, list[Setting]], path: Path) -> None:
    """Save a figure with a row for each method, and a panel for each option that was varied."""
    rows = {name: varied(own)[:_MAX_OPTIONS] or [""] for name, own in methods.items()}
    rows = dict([*rows.items()][:_MAX_METHODS])
    width = max(6.0, 3.0 * max(map(len, rows.values())))
    figure = Figure(figsize=(width, 0.4 + 2.4 * len(rows)), layout="constrained")
    parts = figure.subfigures(len(rows), 1, squeeze=False).flat
    for part, (name, options) in zip(parts, rows.items(), strict=True):
        part.suptitle(textwrap.fill(printable(name), int(12 * width)), fontsize=10)
        panels = part.subplots(1, len(options), sharey=True, squeeze=False)[0]
        panels[0].set_ylabel(methods[name][0].measure.name)
        for axes, option in zip(panels, options, strict=True):
            _draw(axes, methods[name], option)
    figure.supxlabel(
        "Each dot is one setting's mean over seeds, and the line joins the best at each "
        "value.\nThe star was chosen. A cross marks a setting that failed or did not finish.",
        fontsize=8,
    )
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=130)


def _draw(axes: Axes, settings: list[Setting], option: str) -> None:
    values = [*{repr(v): v for v in (_value(each, option) for each in settings)}.values()]
    values.sort(key=lambda v: (1, v, "") if isinstance(v, int | float) else (0, 0, str(v)))
    lower, means = settings[0].measure.lower_is_better, defaultdict(list)
    for setting in settings:
        x = values.index(_value(setting, option))
        if setting.mean is None:
            edge = axes.get_xaxis_transform()
            axes.plot(x, int(lower), "x", color="C3", transform=edge, clip_on=False)
            continue
        means[x].append(setting.mean)
        style: Any = {"marker": "*", "ms": 13, "color": "C1", "zorder": 3} if setting.chosen else {}
        axes.plot(x, setting.mean, **{"marker": "o", "ms": 4, "color": "0.45"} | style)
    # The line leaves out values that are not numbers, since those have no order.
    ordered = [x for x in sorted(means) if isinstance(values[x], int | float)]
    axes.plot(ordered, [(min if lower else max)(means[x]) for x in ordered], color="C0")
    names = ["default" if v is None else printable(str(v))[:14] for v in values]
    axes.set_xticks(range(len(values)), names)
    axes.set(xlabel=printable(option), xlim=(-0.4, len(values) - 0.6))
    axes.spines[["top", "right"]].set_visible(False)
