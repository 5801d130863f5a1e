"""A report on many runs: figures, tables, tidy CSV files and one page that holds the first two."""

import base64
import gc
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from seqbench.files import atomic_write, write_text
from seqbench.metrics import aggregate
from seqbench.records.groups import Group
from seqbench.reports import latex, naming, plain, tables
from seqbench.reports.drawing import Plot, counted
from seqbench.reports.frames import LEVELS, write_csv
from seqbench.reports.pages import render
from seqbench.reports.table import Table


def plots_by_family(groups: list[Group]) -> list[list[Plot]]:
    """Return a list for each family, with the figures that it offers of these groups."""
    groups, found = naming.presented(groups), []
    for name in tables.families(groups):
        own = [group for group in groups if group.first.family == name]
        figures = aggregate.family(own[0]).figures(groups)
        found.append([*(plain.plots(own) if figures is None else figures)])
    return found


def plots(groups: list[Group]) -> list[Plot]:
    """Return every figure that these groups allow, without drawing any."""
    return [each for own in plots_by_family(groups) for each in own]


def all_tables(groups: list[Group], bold: bool = False) -> list[Table]:
    """Return every table of a report. With `bold`, the best means are set in bold."""
    every = tables.methods_by_scenarios(groups, bold)
    kinds = (tables.validation, tables.activity, tables.diagnostics)
    for scenario in dict.fromkeys(group.first.scenario for group in groups):
        every.append(tables.details(scenario, groups, bold))
        every += filter(None, (make(scenario, groups) for make in kinds))
    return every


def _collecting(found: list[Plot]) -> Iterator[Plot]:
    """Yield the plots, and free each one's figure before the next is drawn.

    Figures are reference cycles, and with many records in memory Python seldom looks for those.
    Freezing the records keeps each search short.
    """
    gc.freeze()
    try:
        for plot in found:
            yield plot
            gc.collect()
    finally:
        gc.unfreeze()


def write_report(groups: list[Group], out: Path, bold: bool = False) -> Path:
    """Write the CSV files, tables, figures and page into `out`, and return the page's path."""
    groups = naming.presented(groups)
    records = [record for group in groups for record in group.runs.values()]
    for level in LEVELS:
        write_csv(records, level, out / f"{level}.csv")

    every = all_tables(groups, bold)
    write_text(out / "tables.md", "\n".join(table.section() for table in every))
    write_text(out / "tables.tex", latex.document(every))

    figures, used = [], Counter[str]()
    for plot in _collecting(plots(groups)):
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
