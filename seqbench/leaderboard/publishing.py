"""Writing the boards as JSON, CSV, Markdown and a static page."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from seqbench.catalogue import registrations
from seqbench.leaderboard.boards import Board
from seqbench.leaderboard.chart import chart
from seqbench.leaderboard.standard import REFERENCE
from seqbench.metrics.intervals import Interval
from seqbench.reports.pages import render
from seqbench.reports.table import Table
from seqbench.reports.tables import with_interval
from seqbench.text import in_csv, labelled, printable

Row = dict[str, Any]

_ADDRESS = re.compile(r"https?://[\w.:/~%#?=&+@-]+", re.ASCII)
TITLE = "seqbench leaderboard"
LEGEND = (
    "Scores are means over seeds 0 to 9 with 95% t intervals, geometric for trials. ≈ marks an "
    "entry that a test paired by seed cannot tell from the leader. No gain: not clearly better "
    "than starting afresh. An entry that makes more than one pass must also beat starting afresh "
    "with three, where its board has that line, and shows the worse of its two results. "
    "Reference lines are for comparison, and have no rank. A censored run reached a stage's cap. "
    "An entry with any shows their number and its mean of stages completed, has no curve, and "
    "ranks behind entries with fewer. Consistent: the "
    "records obey the scenario's rules. Rerun: a maintainer also ran the agent and got its "
    "results. Accuracy before is on the test, before any training. Passes are those declared for "
    "a trial, as a multiple of the reference learner's. Compute is the agent's time for one run, "
    "on the entrant's own hardware. Tried counts the settings that were compared in tuning."
)


@dataclass(frozen=True)
class Cell:
    """One cell of a board's table."""

    text: str
    order: float | str | None  # what the page sorts by
    hint: str = ""
    ends: str = ""  # the ends of a confidence interval, which the page shows below its mean


def files(boards: list[Board]) -> dict[str, str]:
    """Return the content of each file of the leaderboard, by its name."""
    current, earlier = (
        [_shown(b) for b in boards if bool(b["superseded"]) == old] for old in (0, 1)
    )
    overview = _overview([board for board in boards if not board["superseded"]])
    sections = [f"# {TITLE}\n", f"{LEGEND}\n", *([overview.section()] if overview else [])]
    sections += map(_section, current)
    sections += ["# Earlier versions\n", *map(_section, earlier)] if earlier else []
    page = render(
        "leaderboard/boards.html",
        title=TITLE,
        overview=overview,
        current=current,
        earlier=earlier,
        legend=LEGEND,
    )
    return {
        "boards.json": json.dumps({"format": 1, "boards": boards}, indent=1) + "\n",
        "boards.csv": _csv(boards),
        "README.md": "\n".join(sections),
        "index.html": page,
    }


def _section(shown: dict[str, Any]) -> str:
    rows = [
        [*(cell.text + cell.ends for cell in row["cells"]), row["authors"], row["code"]]
        for row in (*shown["rows"], *shown["references"])
    ]
    header = [*shown["header"], "authors", "code"]
    return Table(shown["title"], shown["note"], header, rows, left=2).section()


def _overview(boards: list[Board]) -> Table | None:
    """Return the table with a row for each method and a column for each board."""
    cells: dict[str, dict[int, str]] = defaultdict(dict)
    bold = set()
    for column, board in enumerate(boards, 1):
        form = registrations()[board["scenario"]].family.measures[0].form
        for row in (*board["rows"], *board["references"]):
            lacking = f"{row['censored']} censored" if row["censored"] else "undefined"
            text = f"{row['score']['mean']:{form}}" if row["score"] else lacking
            name = f"({row['reference']})" if row["reference"] else row["name"]
            cells[name][column] = f"{text}, no gain" if row["no_gain"] and row["rank"] else text
            if row["rank"] == 1:
                bold.add((name, column))
    names = sorted(cells, key=lambda name: (name.startswith("("), name.casefold()))
    header = ["method", *map(_heading, boards)]
    rows = [[name, *(cells[name].get(n, "-") for n in range(1, len(header)))] for name in names]
    note = "Each board's headline, with its leader in bold and its reference lines in brackets."
    places = sorted((names.index(name), column) for name, column in bold)
    return Table("Methods by boards", note, header, rows, bold=places) if boards else None


def _heading(board: Board) -> str:
    is_lower = registrations()[board["scenario"]].family.measures[0].lower_is_better
    track = ", open" if board["track"] == "open" else ""
    return f"{board['scenario']}{track} {'↓' if is_lower else '↑'}"


def _estimates(row: Row) -> dict[str, Any]:
    return row | row["beside"]


def _extras(board: Board) -> list[tuple[str, str, str]]:
    """Return the key, heading and format of each further column for which a row has a value."""
    family = registrations()[board["scenario"]].family
    gain, rows = family.gain or family.measures[0], [*board["rows"], *board["references"]]
    heading = f"{gain.name if family.gain else ''} against starting afresh".strip()
    columns = [
        ("gain", heading, ".2f" if gain.geometric else f"+{gain.form}"),
        *((m.key, m.name, m.form) for m in family.measures if m.key in family.beside),
        ("gap", family.gap_name, ".2f" if family.measures[0].geometric else "+.3f"),
        ("speed_up", f"speed-up over {REFERENCE}", ".2f"),
    ]
    return [each for each in columns if any(_estimates(row)[each[0]] for row in rows)]


def _shown(board: Board) -> dict[str, Any]:
    measure, extras = registrations()[board["scenario"]].family.measures[0], _extras(board)
    every = [*board["rows"], *board["references"]]
    networks = {row["network"] for row in every} - {None}
    header = ["rank", "method", measure.name, *(name for _, name, _ in extras)]
    scale = math.log if measure.geometric else float
    ends = [scale(r["score"][e]) for r in every if r["score"] for e in ("low", "high")]

    def place(value: float) -> float:
        """Return a value's horizontal position in the plot, in percent."""
        return round(5 + 90 * (scale(value) - min(ends)) / ((max(ends) - min(ends)) or 1), 1)

    rows = [
        {
            "cells": _cells(row, measure.form, extras, len(networks) > 1),
            "plot": row["score"] and {end: place(value) for end, value in row["score"].items()},
            "leads": row["rank"] == 1 or row["tied_with_leader"],
            "authors": ", ".join(row["authors"]) or "-",
            "code": " ".join(filter(None, (row["code"], row["code_version"]))) or "-",
            "link": row["code"] if _ADDRESS.fullmatch(row["code"] or "") else None,
            "declared": _declared(row),
        }
        for row in every
    ]
    better = f"{'Lower' if measure.lower_is_better else 'Higher'} is better."
    return {
        "title": f"{board['scenario']}, {board['track']} track",
        "note": " ".join(filter(None, (board["about"], better, board["superseded"]))),
        "header": [*header, "accuracy before", "state", "passes", "compute", "tried", "status"],
        "rows": rows[: len(board["rows"])],
        "references": rows[len(board["rows"]) :],
        "chart": chart(board),
    }


def _declared(row: Row) -> str:
    track = row["track"]
    declared = track.get("uses") or f"{track['passes_per_trial']:g} × the reference's passes."
    options = f" Options:{labelled('', row['options'])}." if row["options"] else ""
    return f"Agent: {labelled(row['agent']['name'], row['agent']['options'])}.{options} {declared}"


def _estimate(value: dict[str, float] | None, form: str) -> Cell:
    interval = Interval(value["mean"], value["low"], value["high"], 0) if value else None
    mean, space, ends = with_interval(interval, form).partition(" (")
    return Cell(mean, interval.mean if interval else None, ends=space + ends)


def _cells(
    row: Row, form: str, extras: list[tuple[str, str, str]], with_network: bool
) -> list[Cell]:
    score = _estimate(row["score"], form)
    if row["censored"]:
        score = Cell(f"{row['censored']} censored, {row['stages_completed']:g} stages", None)
    state, tried = row["state_bytes"], row["configurations_tried"]
    passes = row["track"].get("passes_per_trial")
    status = row["status"] + (f" ({', '.join(row['reruns'])})" if row["reruns"] else "")
    options = labelled("", row["options"]).strip() if row["rank"] else ""
    marks = ["meta-tested" if row["meta_tested"] else options]
    marks += [f"on {row['network'] or 'an unknown network'}"] if with_network else []
    marks += ["no gain"] if row["no_gain"] and row["rank"] else []
    marks = [*filter(None, marks), *(f"{name} did nothing" for name in row["idle"])]
    name = printable(f"{row['name']} ({'; '.join(marks)})") if marks else row["name"]
    rank, before = str(row["rank"] or "reference"), row["accuracy_before"]
    return [
        Cell(f"{rank} ≈" if row["tied_with_leader"] else rank, row["rank"]),
        Cell(name, row["name"].casefold()),
        score,
        *(_estimate(_estimates(row)[key], own) for key, _, own in extras),
        Cell("-" if before is None else f"{before:.3f}", before),
        Cell("unmeasured" if state is None else f"{state / 1e6:,.1f} MB", state),
        Cell("-" if passes is None else f"{passes:g}", passes),
        Cell(f"{row['seconds']:,.0f} s", row["seconds"], printable("; ".join(row["hardware"]))),
        Cell(f"{tried:,}" if tried else "-", tried),
        Cell(status, status),
    ]


def _csv(boards: list[Board]) -> str:
    plain = ("rank", "name", "code", "code_version", "tied_with_leader", "censored", "status")
    more = ("stages_completed", "accuracy_before", "state_bytes", "seconds", "configurations_tried")
    lines = [
        {key: board[key] for key in ("scenario", "track", "metric")}
        | {key: row[key] for key in plain}
        | {"authors": "; ".join(row["authors"])}
        | {
            f"{key}_{end}": (row[key] or {}).get(end)
            for key in ("score", "speed_up", "gap")
            for end in ("mean", "low", "high")
        }
        | {key: row[key] for key in more}
        | {f"gain_{end}": (row["gain"] or {}).get(end) for end in ("mean", "low", "high")}
        | {key: row[key] for key in ("no_gain", "gain_over", "reference")}
        | {"passes_per_trial": row["track"].get("passes_per_trial")}
        for board in boards
        for row in (*board["rows"], *board["references"])
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([*lines[:1], *(map(in_csv, line.values()) for line in lines)])
    return text.getvalue()
