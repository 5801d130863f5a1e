"""The figures of the README and the results page."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.claims import streams
from benchmarks.claims.mastery import AT_PAPER_SIZE, LATE_STAGES, alone, newest, plural, small
from benchmarks.claims.paths import BIAS, FAST, SCRATCH, path
from benchmarks.verdicts import score_of
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.families.streams.figures import draw_online
from seqbench.families.streams.recurring_figures import over_visits
from seqbench.families.streams.short_figures import over_epochs
from seqbench.leaderboard.entry import SEEDS
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.reports.drawing import Plot, band, counted, legend, log_axis, note, panels

PATTERNS = ("Stream-Novel-Patterns-Small-v0", "Stream-Unannounced-Patterns-Small-v0")
_RECURRING = "Stream-Recurring-Patterns-Small-v0"
RECURRING = {  # the groups of its calibration, by their names in the table
    "from scratch for each task": f"{_RECURRING} control=scratch, sequential",
    **{
        f"`{agent}`": f"{_RECURRING}, {agent}"
        for agent in ("sequential", "crelu", "replay", "crelu+replay")
    },
}
# Thousands of trials for the newest task: geometric means over the authors' result files.
_PUBLISHED_STAGES = (1, 2, 3, 4, 5, 10)
_PUBLISHED = {
    "Color": (63.8, 373, 105, 82.4, 61.9, 42.1),
    "Shape": (115.1, 273.8, 159.6, 146.7, 125.7, 75.2),
    "Texture": (194.1, 349, 237.9, 192.8, 157.6, 91.1),
}
_FIRST_VALIDATION = 22_500  # a new task's trials in one epoch at Paper size
_TRIALS = "trials to master the newest task"
_THEIRS: dict[str, Any] = {"color": "0.1", "marker": "D", "markersize": 3.5, "ls": (0, (1, 1.5))}
_PLASTICITY = ("plain", "L2", "L2 Init", "continual backprop", "ReDo")
_PUBLISHED_ON_RANDOM_LABEL = (0.16, 0.71, 0.86, 0.92)

Groups = dict[str, Group]


def plots(groups: list[Group]) -> dict[str, Plot]:
    by_name = {str(group): group for group in groups}
    own = (patterns, mastery, mastery_at_paper_size, paths, plasticity, warm_start)
    drawn: dict[str, Callable[[], Figure]] = {
        each.__name__.replace("_", "-"): partial(each, by_name) for each in own
    }
    drawn["recurring"] = partial(over_visits, [by_name[each] for each in RECURRING.values()])
    drawn["split"] = partial(over_epochs, [by_name[each] for each in streams.ON_SPLIT.values()])
    return {name: Plot(name, "", "", draw) for name, draw in drawn.items()}


def _counted(group: Group) -> str:
    return counted([*group.runs.values()])


def patterns(groups: Groups) -> Figure:
    figure, grid = panels("", 1, 2)
    titles = (
        "New outputs for each task",
        "Shared outputs, hidden task changes",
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


def _draw_trials(axes: Axes, groups: Groups, scenario: str, dimension: str) -> None:
    """Draw the trials for each new task, beside those from scratch and the published ones."""
    group = groups[f"{scenario}, sequential"]
    shared = [newest(score) for score in aggregate.scores(group)]
    fresh = [
        [newest(score_of(groups[alone(scenario, k, seed)], seed))[0] for k in LATE_STAGES]
        for seed in group.runs
    ]
    if group.censored or any(None in trials for trials in fresh):
        raise ValueError(f"A run on {scenario} did not finish, so no mean is known.")
    for stages, trials, name in (
        (range(1, 11), shared, "one network for all tasks"),
        (LATE_STAGES, fresh, "a fresh network for each task"),
    ):
        band(axes, stages, np.array(trials, float), geometric=True, gid=name)
    published = 1000 * np.array(_PUBLISHED[dimension])
    axes.plot(_PUBLISHED_STAGES, published, gid="published, at Paper size", **_THEIRS)
    axes.set(title=f"{plural(dimension)} ({_counted(group)})", xlabel="stage", xticks=range(1, 11))


def mastery(groups: Groups) -> Figure:
    figure, grid = panels("", 1, 3, 8.0)
    for axes, dimension in zip(grid, DIMENSIONS, strict=True):
        _draw_trials(axes, groups, small(dimension), dimension)
        axes.set(ylim=(1_500, 500_000))
        log_axis(axes.yaxis)
    grid[0].set(ylabel=_TRIALS)
    legend(figure, grid[0])
    return figure


def mastery_at_paper_size(groups: Groups) -> Figure:
    figure, axes = panels("", 1, 1, 5.5)
    _draw_trials(axes, groups, AT_PAPER_SIZE, "Color")
    axes.axhline(_FIRST_VALIDATION, color="0.6", lw=0.8, zorder=0)
    axes.set(ylabel=_TRIALS, ylim=(10_000, 700_000))
    log_axis(axes.yaxis)
    note(figure, "Grey is the first validation, so no run can need fewer trials.")
    legend(figure, axes)
    return figure


def _dots(groups: Groups, conditions: dict[str, str], key: str, label: str) -> Figure:
    figure, axes = panels("", 1, 1, 5.5)
    shown = {name: groups[each] for name, each in conditions.items() if each in groups}
    # The claims compare runs with the same seed, so the columns show only the seeds they share.
    seeds = [seed for seed in SEEDS if all(seed in group.runs for group in shown.values())]
    for x, group in enumerate(shown.values()):
        scores = dict(zip(group.runs, aggregate.scores(group), strict=True))
        values = [scores[seed][key] for seed in seeds]
        places = x + 0.05 * (np.arange(len(values)) - (len(values) - 1) / 2)
        axes.scatter(places, values, 16, [f"C{seed % 10}" for seed in seeds])
        axes.plot([x - 0.3, x + 0.3], [np.mean(values)] * 2, color="0.1")
    names = [name + "\n(did nothing)" * bool(group.idle) for name, group in shown.items()]
    axes.set_xticks(range(len(shown)), names)
    axes.set(ylabel=label)
    note(figure, "A dot is a run, with a colour for each seed. Bars are means.")
    return figure


def paths(groups: Groups) -> Figure:
    conditions = {
        "from\nscratch": path(SCRATCH),
        "after\nblur": path(),
        "after blur,\nbiases + 0.3": path(agent=BIAS),
        "after blur,\nclean rate 0.2": path(agent=FAST),
        "from scratch,\nrate 0.2": path(SCRATCH, FAST),
    }
    return _dots(groups, conditions, "test_loss", "test loss on clean CIFAR-10")


def warm_start(groups: Groups) -> Figure:
    conditions = {
        "from\nscratch": streams.FRESH_START,
        "warm\nstart": streams.WARM,
        "warm, shrink\nand perturb": streams.ON_WARM_START["shrink-perturb"],
        "warm,\nReDo": streams.ON_WARM_START["redo"],
        "warm, continual\nbackprop": streams.ON_WARM_START["continual-backprop"],
    }
    return _dots(groups, conditions, "final_accuracy", "final test accuracy on CIFAR-10")


def plasticity(groups: Groups) -> Figure:
    figure, (left, right) = panels("", 1, 2)
    for name, agent in zip(_PLASTICITY, (streams.PLAIN, *streams.CURES), strict=True):
        if group := groups.get(f"{streams.PERMUTED}, {agent}"):
            draw_online(left, group, gid=name)
            left.set_title(f"Permuted MNIST ({_counted(group)} each)")
    compared = zip(_PLASTICITY, streams.ON_RANDOM_LABEL, _PUBLISHED_ON_RANDOM_LABEL, strict=False)
    for name, agent, published in compared:
        if group := groups.get(f"{streams.RANDOM_LABEL}, {agent}"):
            draw_online(right, group, gid=name)
            right.set_title(f"Random labels on MNIST ({_counted(group)} each)")
            ours = np.mean([score["online_accuracy"] for score in aggregate.scores(group)])
            colour = right.lines[-1].get_color()
            right.scatter([58, 67], [ours, published], 120, colour, marker="_", lw=2)
    right.set_xticks([1, 25, 50, 58, 67], ["1", "25", "50", "ours", "pub."])
    right.set(ylim=(0, 1))
    for axes in (left, right):
        axes.set(xlabel="task", ylabel="online accuracy")
    note(figure, "Bars are means over all tasks.")
    legend(figure, left)
    return figure
