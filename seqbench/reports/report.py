"""A report on many runs: figures, tables, tidy CSV files and one page that holds the first two."""

import base64
import re
from collections import Counter
from pathlib import Path

from seqbench.files import atomic_write, write_text
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.reports import plain, tables
from seqbench.reports.drawing import Plot, counted
from seqbench.reports.frames import LEVELS, write_csv
from seqbench.reports.pages import render
from seqbench.text import in_latex


def plots(groups: list[Group]) -> list[Plot]:
    found: list[Plot] = []
    for name in tables.families(groups):
        own = [group for group in groups if group.first.family == name]
        figures = aggregate.family(own[0]).figures(groups)
        found += plain.plots(own) if figures is None else figures
    return found


def write_report(groups: list[Group], out: Path) -> Path:
    records = [record for group in groups for record in group.runs.values()]
    for level in LEVELS:
        write_csv(records, level, out / f"{level}.csv")

    every = tables.methods_by_scenarios(groups)
    kinds = (tables.details, tables.activity, tables.diagnostics)
    for scenario in dict.fromkeys(group.first.scenario for group in groups):
        every += filter(None, (make(scenario, groups) for make in kinds))
    write_text(out / "tables.md", "\n".join(table.section() for table in every))
    parts = (
        f"% {in_latex(table.title)}. {in_latex(table.note)}\n{table.latex()}" for table in every
    )
    write_text(out / "tables.tex", "\n".join(["% Needs \\usepackage{booktabs}.\n", *parts]))

    figures, used = [], Counter[str]()
    for plot in plots(groups):
        name = re.sub(r"[^a-z0-9]+", "-", f"{plot.subject[:120]} {plot.kind}".lower()).strip("-")
        used[name] += 1
        if used[name] > 1:
            name += f"-{used[name]}"
        png, pdf = plot.rendered("png", "pdf")
        for suffix, content in (("png", png), ("pdf", pdf)):
            with atomic_write(out / "figures" / f"{name}.{suffix}") as file:
                file.write(content)
        figures.append((name, plot, base64.b64encode(png).decode()))
    page = render(
        "reports/report.html",
        title="seqbench report",
        runs=counted(records),
        notices=tables.notices(groups),
        tables=every,
        figures=figures,
    )
    write_text(out / "index.html", page)
    return out / "index.html"
