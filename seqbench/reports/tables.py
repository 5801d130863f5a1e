"""Tables across runs, and their Markdown and LaTeX."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from seqbench.metrics import across
from seqbench.metrics.across import Measure
from seqbench.metrics.intervals import Interval
from seqbench.records.groups import Group
from seqbench.text import aligned, in_latex, in_markdown

_FITS = ("facilitation", "savings")


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    left: int = 1  # columns of text, before those of numbers

    def markdown(self) -> str:
        rule = ["---" if i < self.left else "---:" for i in range(len(self.header))]
        header, *rows = ([*map(in_markdown, row)] for row in (self.header, *self.rows))
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def section(self) -> str:
        return f"## {in_markdown(self.title)}\n\n{in_markdown(self.note)}\n\n{self.markdown()}"

    def latex(self) -> str:
        columns = "l" * self.left + "r" * (len(self.header) - self.left)
        header, *rows = (" & ".join(map(in_latex, r)) + r" \\" for r in (self.header, *self.rows))
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def with_interval(interval: Interval | None, form: str) -> str:
    if interval is None:
        return "-"
    ends = "" if interval.low is None else f" ({interval.low:{form}} to {interval.high:{form}})"
    return f"{interval.mean:{form}}{ends}"


def censoring(group: Group) -> str:
    stages = across.stages_completed(group)
    return f"{group.censored} of {len(group.runs)} censored, {stages:.3g} stages completed"


def _cell(group: Group, measure: Measure) -> str:
    return with_interval(across.estimate(group, measure), measure.form)


def headline_cell(group: Group) -> str:
    if group.censored:
        return censoring(group)
    return f"{_cell(group, across.headline(group))}, n = {len(group.runs)}"


def _method(group: Group) -> str:
    return group.agent + group.scenario.removeprefix(group.first.scenario)


def methods_by_scenarios(groups: list[Group]) -> list[Table]:
    """A table for each family. A scenario's options count as part of the method."""
    tables = []
    for family, (measure, *_) in across.MEASURES.items():
        own = {(_method(g), g.first.scenario): g for g in groups if g.first.family == family}
        methods, scenarios = (sorted({key[i] for key in own}) for i in (0, 1))
        rows = [
            [
                method,
                *(headline_cell(own[method, s]) if (method, s) in own else "-" for s in scenarios),
            ]
            for method in methods
        ]
        mean = "Geometric mean" if measure.geometric else "Mean"
        better = "lower" if measure.lower_is_better else "higher"
        note = f"{mean}, 95% t interval and number of runs; {better} is better."
        if rows:
            title = f"{family.title()}: {measure.name}"
            tables.append(Table(title, note, ["method", *scenarios], rows))
    return tables


def details(scenario_id: str, groups: list[Group]) -> Table:
    """Every metric of one id's groups, the best first."""
    own = sorted((g for g in groups if g.first.scenario == scenario_id), key=across.rank_key)
    measures = across.MEASURES[own[0].first.family][:5]
    header = ["method", "runs", "censored", *(measure.name for measure in measures)]
    rows = [
        [_method(g), str(len(g.runs)), str(g.censored), *(_cell(g, m) for m in measures)]
        for g in own
    ]
    note = "Means with 95% t intervals. A dash is undefined, as trials are where a run is censored."
    if own[0].first.family == "mastery":
        header += [f"{fit}: on the floor" for fit in _FITS]
        note += " A point on the floor was mastered at the first check, so its trials are a bound."
        for row, group in zip(rows, own, strict=True):
            row += [across.on_floor(group, fit) for fit in _FITS]
    if own[0].first.family == "path":
        header.append("gap")
        note += " The gap is the loss minus that of the same agent and seed from scratch."
        for row, group in zip(rows, own, strict=True):
            gap = across.gap(group, groups)
            fewer = f", n = {gap.n}" if gap and gap.n < len(group.runs) else ""
            row.append(with_interval(gap, "+.3f") + fewer)
    return Table(scenario_id, note, header, rows)


def diagnostics(scenario_id: str, groups: list[Group]) -> Table | None:
    own = {
        group: [record.observations.stages[-1].diagnostics or {} for record in group.runs.values()]
        for group in groups
        if group.first.scenario == scenario_id
    }
    names = list(dict.fromkeys(name for runs in own.values() for run in runs for name in run))

    def mean(runs: list[dict[str, Any]], name: str) -> str:
        found = [run[name] for run in runs if run.get(name) is not None]
        return f"{fmean(found):.4g}" if len(found) == len(runs) else "-"

    rows = [[_method(g), *(mean(runs, n) for n in names)] for g, runs in own.items() if any(runs)]
    note = "The agents' own numbers after the last stage, as means over runs."
    header = ["method", *(name.replace("_", " ") for name in names)]
    return Table(f"{scenario_id}: diagnostics", note, header, rows) if names else None


def comparison(a: Group, b: Group) -> str:
    """As plain text."""
    seeds = a.runs.keys() & b.runs.keys()
    lines = [
        f"{name}: {group}" + f" ({censoring(group)})" * bool(group.censored)
        for name, group in (("A", a), ("B", b))
    ]
    rows = [["metric", "A", "B", "B against A", ""]]
    for measure in across.MEASURES[a.first.family]:
        change, verdict = across.change(a, b, measure), ""
        if change and change.low is not None and change.high is not None:
            side = (change.low > measure.geometric) - (change.high < measure.geometric)
            verdict = ["", "worse", "better"][side * measure.sign]
        shown = with_interval(change, ".3f" if measure.geometric else f"+{measure.form}")
        cells = [with_interval(across.estimate(g, measure, seeds), measure.form) for g in (a, b)]
        rows.append(
            [measure.name, *cells, "× " * bool(change and measure.geometric) + shown, verdict]
        )
    note = f"Paired on {len(seeds)} seed{'s' * (len(seeds) > 1)}, with 95% t intervals."
    floors = [
        f"Points of {fit} on the floor: {across.on_floor(a.only(seeds), fit)} in A, "
        f"{across.on_floor(b.only(seeds), fit)} in B."
        for fit in _FITS * (a.first.family == "mastery")
    ]
    return "\n".join([*lines, "", *aligned(rows), "", note, *floors])
