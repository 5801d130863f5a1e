"""Rebuilds the tables and the figures of docs/results.md from the stored records.

python -m benchmarks.results
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.claims.v0 import CLAIMS, SCRATCH, mastery, path
from benchmarks.verdicts import Finding, find, overall
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.families.mastery.figures import newest
from seqbench.families.paths.figures import swarms
from seqbench.files import atomic_write, write_text
from seqbench.records.groups import Group, grouped, load_all
from seqbench.reports import report, tables
from seqbench.reports.drawing import Plot

ROOT = Path(__file__).parents[1]
PAGE, RECORDS = ROOT / "docs/results.md", ROOT / "benchmarks/records"
FIGURES = {  # of the report, by kind and subject
    "trends": ("trends", "Mastery-Color+Shape+Texture-Small-v0, sequential"),
    "modulation": ("difference", mastery(agent="modulated")),
    "forgetting": ("forgetting", mastery(options="probe=True")),
    "simultaneous": ("versus", "Simultaneous-Color-Small-v0, simultaneous"),
    "capacity": ("capacity", "Simultaneous-All-Small-v0"),
    "retention": ("retention", "Retention-Color-Small-v0"),
    "rates": ("settings", path()),
    "steps": ("steps", path()),
}


def stored() -> list[Group]:
    return grouped(load_all(RECORDS))


def _ours(finding: Finding) -> str:
    ours = tables.with_interval(finding.interval, ".2f" if finding.statistic.geometric else ".3f")
    if finding.undefined:
        ours = f"{finding.undefined} censored or undefined"
    runs = f"n = {finding.n}" + f" of {finding.planned}" * (finding.n < finding.planned)
    return f"{ours}, {runs}".replace("-", "−") if finding.n else "not run"


def _line(finding: Finding) -> str:
    statistic = finding.statistic
    claimed = f" [{statistic.expected}]".replace("-", "−") if statistic.expected else ""
    return f"{statistic.name}{claimed}: {_ours(finding)}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def claims_table(groups: list[Group]) -> str:
    rows, by_name = [], {str(group): group for group in groups}
    for claim in CLAIMS:
        findings = [find(statistic, by_name) for statistic in claim.statistics]
        ours = "<br>".join(map(_line, findings))
        rows.append([claim.name, claim.text, claim.published, ours, f"**{overall(findings)}**"])
    return _markdown(["", "claim", "published", "ours (95% interval)", "verdict"], rows)


def task_code_table(groups: list[Group]) -> str:
    """M1's and M3's statistics on colour, with our task code and with the paper's."""
    rows, by_name = [], {str(group): group for group in groups}
    conditions = mastery(), mastery(agent="task_code.py:TaskCode height=1.0")
    statistics = [each for c in CLAIMS if c.name in ("M1", "M3") for each in c.statistics]
    for statistic in statistics:
        if statistic.expected:
            findings = [find(replace(statistic, pools=[[each]]), by_name) for each in conditions]
            rows.append([statistic.name, *map(_ours, findings)])
    return _markdown(["colour", "height 10 (Small)", "height 1 (the paper's)"], rows)


def page(text: str, groups: list[Group]) -> str:
    """The text with what lies between each pair of marks made anew."""
    methods = "\n".join(f"#{table.section()}" for table in tables.methods_by_scenarios(groups))
    parts = {"claims": claims_table(groups), "codes": task_code_table(groups), "methods": methods}
    for mark, content in parts.items():
        marks = f"<!-- {mark} -->\n", f"<!-- end of {mark} -->"
        before, _, after = re.split("|".join(marks), text)
        text = before + content.join(marks) + after
    return text


def main() -> None:
    groups = stored()
    write_text(PAGE, page(PAGE.read_text("utf-8"), groups))
    made = {(plot.kind, plot.subject): plot for plot in report.plots(groups)}
    plots = {name: made[key] for name, key in FIGURES.items()}
    plain = {each: [g for g in groups if str(g) == mastery(each)] for each in DIMENSIONS}
    lines = {f"sequential, {name.lower()}": pool for name, pool in plain.items() if pool}
    plots["mastery"] = Plot("newest", "", "", partial(newest, lines))
    learners = {
        "from-scratch" if group.first.options else group.agent: group
        for group in sorted(
            groups, key=lambda group: (group.agent != "finetune", not group.first.options)
        )
        if str(group) in (path(SCRATCH), path(agent=group.first.agent.name))
    }
    title = "Blurred textures, then clean ones"
    plots["paths"] = Plot("agents", "", "", partial(swarms, title, learners, groups))
    for name, plot in plots.items():
        with atomic_write(ROOT / f"docs/images/results/{name}.png") as file:
            file.write(plot.rendered("png")[0])
    print(PAGE.relative_to(ROOT))


if __name__ == "__main__":
    main()
