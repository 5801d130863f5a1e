"""A report on many runs: figures, tables, tidy CSV files and one page that holds the first two."""

import base64
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from seqbench.files import atomic_write, write_text
from seqbench.records.groups import Group
from seqbench.reports import mastery, paths, scenes, tables
from seqbench.reports.drawing import Plot, counted
from seqbench.reports.frames import LEVELS, as_csv, frame
from seqbench.reports.pages import render
from seqbench.text import in_latex


def plots(groups: list[Group]) -> list[Plot]:
    return [*mastery.plots(groups), *scenes.plots(groups), *paths.plots(groups)]


def write_report(groups: list[Group], out: Path, more: Iterable[Plot] = ()) -> Path:
    records = mastery.records(groups)
    for level in LEVELS:
        write_text(out / f"{level}.csv", as_csv(frame(records, level)))

    every = tables.methods_by_scenarios(groups)
    for scenario in dict.fromkeys(group.first.scenario for group in groups):
        every += filter(None, (f(scenario, groups) for f in (tables.details, tables.diagnostics)))
    write_text(out / "tables.md", "\n".join(table.section() for table in every))
    parts = (f"% {in_latex(table.title)}. {table.note}\n{table.latex()}" for table in every)
    write_text(out / "tables.tex", "\n".join(["% Needs \\usepackage{booktabs}.\n", *parts]))

    figures, used = [], Counter[str]()
    for plot in (*plots(groups), *more):
        name = re.sub(r"[^a-z0-9]+", "-", f"{plot.subject[:120]} {plot.kind}".lower()).strip("-")
        used[name] += 1
        name += f"-{used[name]}" * (used[name] > 1)
        png, pdf = plot.rendered("png", "pdf")
        for suffix, content in (("png", png), ("pdf", pdf)):
            with atomic_write(out / "figures" / f"{name}.{suffix}") as file:
                file.write(content)
        figures.append((name, plot, base64.b64encode(png).decode()))
    page = render(
        "reports/report.html",
        title="seqbench report",
        runs=counted(records),
        tables=every,
        figures=figures,
    )
    write_text(out / "index.html", page)
    return out / "index.html"
