"""The boards as JSON, CSV, Markdown and a static page."""

import csv
import io
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from seqbench.catalogue import registrations
from seqbench.leaderboard.boards import Board
from seqbench.leaderboard.rules import REFERENCE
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
    "entry that a test paired by seed cannot tell from the leader. Consistent: the records obey "
    "the scenario's rules. Rerun: a maintainer also ran the agent and got its results. Compute is "
    "the agent's time for one run, on the entrant's own hardware."
)


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | str | None  # what the page sorts by
    hint: str = ""


def files(boards: list[Board]) -> dict[str, str]:
    """The content of each file, by its name."""
    shown = [_shown(board) for board in boards]
    sections = [
        Table(
            each["title"],
            each["note"],
            [*each["header"], "authors", "code"],
            [
                [*(cell.text for cell in row["cells"]), row["authors"], row["code"]]
                for row in each["rows"]
            ],
            left=2,
        ).section()
        for each in shown
    ]
    return {
        "boards.json": json.dumps({"format": 1, "boards": boards}, indent=1) + "\n",
        "boards.csv": _csv(boards),
        "README.md": "\n".join([f"# {TITLE}\n", f"{LEGEND}\n", *sections]),
        "index.html": render("leaderboard/boards.html", title=TITLE, boards=shown, legend=LEGEND),
    }


def _shown(board: Board) -> dict[str, Any]:
    family = registrations()[board["scenario"]].family
    measure, extra = family.measures[0], "gap" if family.control else None
    if not extra and any(row["speed_up"] for row in board["rows"]):
        extra = "speed_up"
    networks = {row["network"] for row in board["rows"]} - {None}
    names = {"speed_up": [f"speed-up over {REFERENCE}"], "gap": ["gap"], None: []}[extra]
    header = ["rank", "method", measure.name, *names, "accuracy before", "state", "compute"]
    scale = math.log if measure.geometric else float
    ends = [scale(r["score"][e]) for r in board["rows"] if r["score"] for e in ("low", "high")]

    def place(value: float) -> float:
        """Across the plot, in percent."""
        return round(5 + 90 * (scale(value) - min(ends)) / ((max(ends) - min(ends)) or 1), 1)

    rows = [
        {
            "cells": _cells(row, measure.form, extra, len(networks) > 1),
            "plot": row["score"] and {end: place(value) for end, value in row["score"].items()},
            "leads": row["rank"] == 1 or row["tied_with_leader"],
            "authors": ", ".join(row["authors"]) or "-",
            "code": " ".join(filter(None, (row["code"], row["code_version"]))) or "-",
            "link": row["code"] if _ADDRESS.fullmatch(row["code"] or "") else None,
            "declared": _declared(row),
        }
        for row in board["rows"]
    ]
    return {
        "title": f"{board['scenario']}, {board['track']} track",
        "note": f"{'Lower' if measure.lower_is_better else 'Higher'} is better.",
        "header": [*header, "tried", "status"],
        "rows": rows,
    }


def _declared(row: Row) -> str:
    track = row["track"]
    declared = track.get("uses") or f"{track['passes_per_trial']:g} × the reference's passes."
    return f"Agent: {labelled(row['agent']['name'], row['agent']['options'])}. {declared}"


def _estimate(value: dict[str, float] | None, form: str) -> Cell:
    interval = Interval(value["mean"], value["low"], value["high"], 0) if value else None
    return Cell(with_interval(interval, form), interval.mean if interval else None)


def _cells(row: Row, form: str, extra: str | None, with_network: bool) -> list[Cell]:
    score = _estimate(row["score"], form)
    if row["censored"]:
        score = Cell(f"{row['censored']} censored, {row['stages_completed']:g} stages", None)
    state, tried = row["state_bytes"], row["configurations_tried"]
    status = row["status"] + (f" ({', '.join(row['reruns'])})" if row["reruns"] else "")
    marks = ["meta-tested" if row["meta_tested"] else labelled("", row["options"]).strip()]
    marks += [f"on {row['network'] or 'an unknown network'}"] if with_network else []
    marks = [*filter(None, marks), *(f"{name} did nothing" for name in row["idle"])]
    name = printable(f"{row['name']} ({'; '.join(marks)})") if marks else row["name"]
    return [
        Cell(f"{row['rank']} ≈" if row["tied_with_leader"] else str(row["rank"]), row["rank"]),
        Cell(name, row["name"].casefold()),
        score,
        *([_estimate(row[extra], "+.3f" if extra == "gap" else ".2f")] if extra else []),
        Cell(f"{row['accuracy_before']:.3f}", row["accuracy_before"]),
        Cell("unmeasured" if state is None else f"{state / 1e6:,.1f} MB", state),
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
        for board in boards
        for row in board["rows"]
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([lines[0], *(map(in_csv, line.values()) for line in lines)])
    return text.getvalue()
