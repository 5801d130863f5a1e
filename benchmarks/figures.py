"""The figures of the README and the results page."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.claims import streams, v1
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.families.streams.figures import draw_online, over_epochs
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.reports.drawing import Plot, band, counted, legend, log_axis, note, panels

PATTERNS = ("Stream-Novel-Patterns-Small-v0", "Stream-Unannounced-Patterns-Small-v0")
# Trials for the newest task by stage: geometric means over the authors' 180 runs.
_PUBLISHED = {1: 112_500, 2: 329_100, 3: 158_600, 4: 132_600, 5: 107_000, 10: 66_100}

Groups = dict[str, Group]


def plots(groups: list[Group]) -> dict[str, Plot]:
    by_name = {str(group): group for group in groups}
    drawn = {each.__name__: partial(each, by_name) for each in (patterns, mastery, paths)}
    if split := [group for group in groups if group.scenario == streams.SPLIT]:
        drawn["split"] = partial(over_epochs, split)
    return {name: Plot(name, "", "", draw) for name, draw in drawn.items()}


def _counted(group: Group) -> str:
    return counted([*group.runs.values()])


def patterns(groups: Groups) -> Figure:
    figure, grid = panels("", 1, 2)
    titles = (
        "Known boundaries, new outputs: it gets better",
        "Hidden ones, shared outputs: it stops learning",
    )
    for axes, scenario, title in zip(grid, PATTERNS, titles, strict=True):
        for options, name in (
            ("", "one network"),
            (" control=scratch", "a fresh one for each task"),
        ):
            if group := groups.get(f"{scenario}{options}, sequential"):
                draw_online(axes, group, gid=name)
                axes.set_title(f"{title}\n({_counted(group)})")
                chance = 1 / len(group.first.data.classes)
                axes.axhline(chance, color="0.6", lw=0.8, zorder=0)
        axes.set(xlabel="task", ylabel="online accuracy", ylim=(0, 1))
    note(figure, "Grey is chance.")
    legend(figure, grid[0])
    return figure


def mastery(groups: Groups) -> Figure:
    figure, (left, right) = panels("", 1, 2)
    own = {each: groups[name] for each in DIMENSIONS if (name := v1.mastery(each)) in groups}
    runs = {
        each: np.array([v1.newest(score) for score in aggregate.scores(group)], float)
        for each, group in own.items()
        if not group.censored
    }
    for dimension, trials in runs.items():
        name = f"{dimension.lower().replace('color', 'colour')} ({_counted(own[dimension])})"
        band(left, np.arange(1, 11), trials, geometric=True, gid=name)
    published = np.array([*_PUBLISHED.values()])
    style = {"color": "0.1", "marker": "D", "markersize": 3.5, "linestyle": (0, (1, 1.5))}
    for axes, values in ((left, published), (right, published / published[0])):
        axes.plot([*_PUBLISHED], values, gid="published, at Paper size (180 runs)", **style)
    if runs:
        pooled = np.concatenate([*runs.values()])
        band(right, np.arange(1, 11), pooled / pooled[:, :1], geometric=True, color="0.45")
    left.set(ylabel="trials to master the newest task")
    right.set(ylabel="against the first task", title="All our runs, in grey")
    right.axhline(1, color="0.8", lw=0.8, zorder=0)
    for axes in (left, right):
        axes.set(xlabel="stage", xticks=range(1, 11))
        log_axis(axes.yaxis)
    legend(figure, left)
    return figure


def paths(groups: Groups) -> Figure:
    figure, axes = panels("", 1, 1, 5.5)
    conditions = {
        "from\nscratch": v1.path(v1.SCRATCH),
        "after\nblur": v1.path(),
        "after blur,\nbiases + 0.3": v1.path(agent=v1.BIAS),
        "after blur,\nclean rate 0.2": v1.path(agent=v1.FAST),
        "from scratch,\nrate 0.2": v1.path(v1.SCRATCH, v1.FAST),
    }
    shown = {label: groups[name] for label, name in conditions.items() if name in groups}
    for x, group in enumerate(shown.values()):
        losses = [score["test_loss"] for score in aggregate.scores(group)]
        for seed, loss in zip(group.runs, losses, strict=True):
            axes.plot(x + 0.05 * (seed % 10 - 2), loss, "o", color=f"C{seed % 10}", ms=4)
        axes.plot([x - 0.3, x + 0.3], [np.mean(losses)] * 2, color="0.1")
    axes.set_xticks(range(len(shown)), [*shown])
    axes.set(ylabel="test loss on clean CIFAR-10")
    note(figure, "A dot is a run, with a colour for each seed. Bars are means.")
    return figure
