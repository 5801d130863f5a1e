"""The figures of graded paths: the runs of several conditions as swarms on violins."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqbench.catalogue import registrations
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.registry import make
from seqbench.reports.drawing import Floats, Plot, panels
from seqbench.reports.tables import marks
from seqbench.text import labelled

PLAIN = "finetune"
_CAPTION = (
    "A dot is a run, with a colour for each seed; the bar is the mean. The dotted line is the mean "
    "from scratch: of the same agent, else of finetune, with as many of its options as were run."
)
_EXAMPLE = "Path-Blur-Textures-Small-v0"
_SHEET = "Each transformation at each severity, on the rendered textures."
_PANELS = {
    "test_loss": "test loss, clean",
    "test_accuracy": "test accuracy, clean",
    "source_loss": "test loss, first stage",
}
_ROUTE = ("steps", "second", "diagonal")

Columns = dict[str, Group]


def plots(groups: list[Group]) -> Iterator[Plot]:
    own = [g for g in groups if g.first.family == "path"]
    paths = [g for g in own if not aggregate.is_control(g.first)]
    shown = set()
    for kind, name, columns in (*_by_agent(paths), *_by_steps(paths)):
        shown |= set(columns.values())
        yield Plot(kind, name, _CAPTION, partial(swarms, name, columns, own))
    for group in paths or own:
        if group not in shown:
            columns = {group.agent: group}
            yield Plot("path", str(group), _CAPTION, partial(swarms, group.scenario, columns, own))
    yield Plot("sheet", _EXAMPLE, _SHEET, _sheet)


def _sheet() -> Figure:
    from seqbench.families.paths.sheet import sheet  # it needs torch

    return sheet(make(_EXAMPLE), "blur")


def _split(groups: list[Group], key: Callable[[Group], str]) -> dict[str, list[Group]]:
    parts = defaultdict(list)
    for group in groups:
        parts[key(group)].append(group)
    return parts


def _by_agent(paths: list[Group]) -> Iterator[tuple[str, str, Columns]]:
    """The agents at their defaults, and each agent's settings, beside plain fine-tuning."""
    for scenario, groups in _split(paths, lambda group: group.scenario).items():
        plain = {group.agent: group for group in groups if group.agent == PLAIN}
        defaults = plain | {g.agent: g for g in groups if not g.first.agent.options}
        if len(defaults) > 1:
            yield "agents", scenario, defaults
        for name, own in _split(groups, lambda group: group.first.agent.name).items():
            settings = [group.first.agent.settings for group in own]
            keys = sorted({key for each in settings for key in each})
            varied = [k for k in keys if any(s.get(k) != settings[0].get(k) for s in settings)]
            if varied:
                own.sort(key=lambda g: [_sortable(g.first.agent.settings.get(k)) for k in varied])
                columns = {
                    labelled("", {k: g.first.agent.settings.get(k) for k in varied}): g for g in own
                }
                yield "settings", f"{scenario}, {name}", ({} if name == PLAIN else plain) | columns


def _sortable(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))


def _by_steps(paths: list[Group]) -> Iterator[tuple[str, str, Columns]]:
    """Against N, for each transformation, and for the routes through each pair of them."""

    def route(group: Group) -> tuple[str, str]:
        """The id with both transformations, and the route through them."""
        known, settings = registrations().get(group.first.scenario), group.first.settings
        first = str(getattr(known and known.family, "transformation", "")).title()
        second = str(settings.get("second") or "").title()
        both = "+".join(sorted(filter(None, (first, second))))
        way = "diagonal" if settings.get("diagonal") else f"{first} first".lower()
        return group.first.scenario.replace(first, both, 1), way if second else ""

    def subject(group: Group) -> str:
        others = {k: v for k, v in group.first.options.items() if k not in _ROUTE}
        if (known := registrations().get(group.first.scenario)) and known.source.kind == "own":
            others["data"] = group.first.data.fingerprint[:8]
        return f"{labelled(route(group)[0], others)}, {group.agent}"

    for name, groups in _split(paths, subject).items():
        groups.sort(key=lambda g: (route(g)[1], _sortable(g.first.settings.get("steps"))))
        columns = {f"{route(g)[1]} N={g.first.settings.get('steps')}": g for g in groups}
        if len(columns) == len(groups) > 1:
            yield "steps", name, columns


def swarms(title: str, columns: Columns, groups: list[Group]) -> Figure:
    labels = [
        "\n".join(map(_folded, label.replace(" first", "\0first").split()))
        + textwrap.fill(marks(group, [*columns.values()]).strip(), 14, initial_indent="\n")
        for label, group in columns.items()
    ]
    widest = max(len(line) for label in labels for line in label.split("\n"))
    width = min(max(5.5, 1 + len(columns) * max(0.6, 0.066 * widest)), 24)
    figure, grid = panels(title, 3, 1, width)
    figure.set_figheight(6)
    for axes, (key, label) in zip(grid, _PANELS.items(), strict=True):
        for x, group in enumerate(columns.values()):
            if None not in (values := [each[key] for each in aggregate.scores(group)]):
                _violin(axes, x, np.array(values), list(group.runs))
            if key != "source_loss" and (control := _control(group, groups)):
                mean = fmean(each[key] for each in aggregate.scores(control))
                axes.plot([x - 0.5, x + 0.5], [mean] * 2, color="0.2", ls=":", lw=1.2)
        axes.set(ylabel=label, xlim=(-0.5, len(columns) - 0.5), xticks=range(len(columns)))
        axes.set_xticklabels([])
    grid[-1].set_xticklabels([label.replace("\0", " ") for label in labels], fontsize=7.5)
    figure.align_ylabels()
    return figure


def _folded(word: str) -> str:
    """At its hyphens, or anywhere if it is very long."""
    return textwrap.fill(word, 20) if len(word) > 20 else re.sub(r"(?<=[a-z]{4})-", "-\n", word)


def _control(group: Group, groups: list[Group]) -> Group | None:
    """The nearest one. An option of the degraded stages need not have a control of its own."""
    agent = group.first.agent

    def same_version(other: Group) -> bool:
        own = {key: agent.settings.get(key) for key in agent.options}
        return other.identity.with_settings({**other.identity.settings, **own}) == group.identity

    for name in (agent.name, PLAIN):
        fitting = [
            each
            for each in aggregate.controls(group, groups)
            if each.first.agent.name == name
            and each.first.agent.options.items() <= agent.options.items()
            and (name != agent.name or same_version(each))
            and each.network == group.network
        ]
        if fitting:
            return max(fitting, key=lambda each: len(each.first.agent.options))
    return None


def _violin(axes: Axes, x: int, values: Floats, seeds: list[int]) -> None:
    if len(values) > 2 and values.std() > 1e-9:
        parts = axes.violinplot([values], [x], widths=0.75, showextrema=False)
        parts["bodies"][0].set(facecolor="0.88", alpha=1)  # type: ignore[index]
    axes.plot([x - 0.3, x + 0.3], [values.mean()] * 2, color="0.15", lw=1.4)
    # Neighbours in value get different places across the violin, so that none hides another.
    places = np.resize([0, 1, -1, 2, -2], len(values))[values.argsort().argsort()] * 0.09
    colors = [colormaps["tab10"](seed % 10) for seed in seeds]
    axes.scatter(x + places, values, 20, c=colors, edgecolors="white", linewidths=0.4, zorder=3)
