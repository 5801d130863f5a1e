"""Tables across runs, and their Markdown and LaTeX."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from seqbench.catalogue import registrations
from seqbench.family import Measure
from seqbench.metrics import aggregate
from seqbench.metrics.intervals import Interval
from seqbench.metrics.scoring import absence
from seqbench.records.groups import Group
from seqbench.text import aligned, in_latex, in_markdown, labelled, printable

_MOST_MEASURES = 5  # in one table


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
    stages = aggregate.stages_completed(group)
    return f"{group.censored} of {len(group.runs)} censored, {stages:.3g} stages completed"


def _cell(group: Group, measure: Measure) -> str:
    return with_interval(aggregate.estimate(group, measure), measure.form)


def headline_cell(group: Group) -> str:
    if group.censored:
        return censoring(group)
    return f"{_cell(group, aggregate.headline(group))}, n = {len(group.runs)}"


def mixes_networks(groups: Sequence[Group]) -> bool:
    return len({group.network for group in groups} - {None}) > 1


def marks(group: Group, among: Sequence[Group]) -> str:
    """What a reader must know before putting a difference down to the method."""
    found = [f"on {group.network or 'an unknown network'}"] if mixes_networks(among) else []
    found += [f"{name} did nothing" for name in group.idle]
    return printable(f" [{'; '.join(found)}]") if found else ""


def _method(group: Group) -> str:
    """A scenario's options count as part of the method."""
    return group.agent + group.scenario.removeprefix(group.first.scenario)


def methods(groups: Sequence[Group]) -> list[str]:
    """The labels of one id's groups."""
    return [_method(group) + marks(group, groups) for group in groups]


def notices(groups: Sequence[Group]) -> list[str]:
    found = (each for group in groups for each in (group.notice, absence(group.first)))
    return list(dict.fromkeys(filter(None, found)))


def _of(scenario_id: str, groups: list[Group]) -> list[Group]:
    return [group for group in groups if group.first.scenario == scenario_id]


def families(groups: list[Group]) -> list[str]:
    """Their names, in the order in which they were registered."""
    found = [group.first.family for group in groups]
    known = [each.family.name for each in registrations().values()]
    return [name for name in dict.fromkeys(known + found) if name in found]


def methods_by_scenarios(groups: list[Group]) -> list[Table]:
    """A table for each family."""
    tables = []
    for family in families(groups):
        own = [group for group in groups if group.first.family == family]
        cells = {
            (_method(g), g.first.scenario): headline_cell(g) + marks(g, _of(g.first.scenario, own))
            for g in own
        }
        names, scenarios = (sorted({key[i] for key in cells}) for i in (0, 1))
        rows = [[name, *(cells.get((name, s), "-") for s in scenarios)] for name in names]
        measure = aggregate.headline(own[0])
        mean = "Geometric mean" if measure.geometric else "Mean"
        better = "lower" if measure.lower_is_better else "higher"
        note = f"{mean}, 95% t interval and number of runs; {better} is better."
        title = f"{family.title()}: {measure.name}"
        tables.append(Table(title, " ".join([note, *notices(own)]), ["method", *scenarios], rows))
    return tables


def details(scenario_id: str, groups: list[Group]) -> Table:
    """Every metric of one id's groups, the best first."""
    own = sorted(_of(scenario_id, groups), key=aggregate.rank_key)
    family = aggregate.family(own[0])
    measures, caveats = family.measures[:_MOST_MEASURES], [*map(family.caveats, own)]
    header = ["method", "runs", "censored", *(measure.name for measure in measures), *caveats[0]]
    rows = [
        [name, str(len(g.runs)), str(g.censored), *(_cell(g, m) for m in measures), *more.values()]
        for g, name, more in zip(own, methods(own), caveats, strict=True)
    ]
    notes = ["Means with 95% t intervals. A dash is undefined, as where a run is censored."]
    if family.caveats_note:
        notes.append(family.caveats_note)
    if mixes_networks(own):
        notes.append("These rows differ in their network as well as in their method.")
    if family.control:
        header.append("gap")
        control = labelled("", family.control).strip()
        notes.append(f"The gap is against the same agent and seed with {control}.")
        for row, group in zip(rows, own, strict=True):
            gap = aggregate.gap(group, groups)
            fewer = f", n = {gap.n}" if gap and gap.n < len(group.runs) else ""
            row.append(_change(gap, measures[0]) + fewer)
    return Table(scenario_id, " ".join(notes + notices(own)), header, rows)


def _change(change: Interval | None, measure: Measure) -> str:
    if change and measure.geometric:
        return f"× {with_interval(change, '.3f')}"
    return with_interval(change, f"+{measure.form}")


def activity(scenario_id: str, groups: list[Group]) -> Table | None:
    rows = []
    for group in _of(scenario_id, groups):
        amounts = defaultdict(list)
        for record in group.runs.values():
            for method, counts in (record.agent.activity or {}).items():
                for name, amount in counts.items():
                    amounts[f"{method}: {name}"].append(amount)
        rows += [[_method(group), name, f"{fmean(each):,.6g}"] for name, each in amounts.items()]
    note = "How much each method acted, as means over runs."
    header = ["method", "count", "amount"]
    return Table(f"{scenario_id}: activity", note, header, rows, left=2) if rows else None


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

    rows = [
        [method, *(mean(runs, name) for name in names)]
        for method, runs in zip(methods([*own]), own.values(), strict=True)
        if any(runs)
    ]
    note = "The agents' own numbers after the last stage, as means over runs."
    header = ["method", *(name.replace("_", " ") for name in names)]
    return Table(f"{scenario_id}: diagnostics", note, header, rows) if names else None


def comparison(a: Group, b: Group) -> str:
    """As plain text."""
    seeds, family = a.runs.keys() & b.runs.keys(), aggregate.family(a)
    lines = [
        f"{name}: {group}{marks(group, (a, b))}"
        + (f" ({censoring(group)})" if group.censored else "")
        for name, group in (("A", a), ("B", b))
    ]
    rows = [["metric", "A", "B", "B against A", ""]]
    for measure in family.measures:
        change, verdict = aggregate.change(a, b, measure), ""
        if change and change.low is not None and change.high is not None:
            side = (change.low > measure.geometric) - (change.high < measure.geometric)
            verdict = ["", "worse", "better"][side * measure.sign]
        cells = [with_interval(aggregate.estimate(g, measure, seeds), measure.form) for g in (a, b)]
        rows.append([measure.name, *cells, _change(change, measure), verdict])
    paired = f"{len(seeds)} seeds" if len(seeds) > 1 else "1 seed"
    in_a, in_b = (family.caveats(group.only(seeds)) for group in (a, b))
    caveats = [f"{name.capitalize()}, {in_a[name]} in A and {in_b[name]} in B." for name in in_a]
    notes = [f"Paired on {paired}, with 95% t intervals.", *caveats, *notices((a, b))]
    return "\n".join([*lines, "", *aligned(rows), "", *notes])
