"""What the pages show of a board: its heading, its verdict, and the cells of its table."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from seqbench.catalogue import registrations
from seqbench.family import Measure
from seqbench.leaderboard.boards import Board, Row
from seqbench.leaderboard.chart import GREY, chart
from seqbench.leaderboard.standard import REFERENCE
from seqbench.leaderboard.transfer import FROM_SCRATCH, no_change
from seqbench.metrics.intervals import Interval
from seqbench.metrics.measures import measure_name
from seqbench.reports.tables import with_interval
from seqbench.text import cell, labelled, printable

_ADDRESS = re.compile(r"https?://[\w.:/~%#?=&+@-]+", re.ASCII)

Estimate = dict[str, float] | None  # a mean with the ends of its interval


@dataclass(frozen=True)
class Cell:
    """One cell of a board's table."""

    text: str
    order: float | str | None  # what the page sorts by
    ends: str = ""  # the ends of a confidence interval, which the page shows below its mean


class _Column(NamedTuple):
    key: str  # in a row, or among its further metrics
    heading: str
    form: str


def section(board: Board, colours: dict[str, str]) -> dict[str, Any]:
    """Return the values with which the templates show a board."""
    measure = registrations()[board["scenario"]].family.measures[0]
    rows, references = _with_control(board, measure)
    every = [*rows, *references]
    first = board["ranked_by"]
    columns = [
        each
        for each in _columns(board, measure)
        if each.key in (first, "score") or any(_values(row)[each.key] for row in every)
    ]
    with_network = len({row["network"] for row in every} - {None}) > 1
    plots = _plots([row[first] for row in every], measure, with_zero=first == "transfer")
    shown = [
        {
            "cells": _cells(row, columns, with_network),
            "plot": plot,
            "colour": GREY if row["reference"] else colours[row["name"]],
            "is_reference": bool(row["reference"]),
            "leads": _leads(row),
            "status": _status(row),
            "authors": ", ".join(row["authors"]) or "-",
            "code": " ".join(filter(None, (row["code"], row["code_version"]))) or "-",
            "link": row["code"] if _ADDRESS.fullmatch(row["code"] or "") else None,
            "details": _details(row, measure),
        }
        for row, plot in zip(every, plots, strict=True)
    ]
    return {
        "title": board["title"] + (", open track" if board["track"] == "open" else ""),
        "anchor": f"{board['scenario']}-{board['track']}",
        "scenario": board["scenario"],
        "note": " ".join(filter(None, _sentences(board, measure))),
        "header": ["rank", "method", *(each.heading for each in columns), "passes"],
        "rows": shown[: len(rows)],
        "references": shown[len(rows) :],
        "chart": chart(board, colours),
    }


def _with_control(board: Board, measure: Measure) -> tuple[list[Row], list[Row]]:
    """Return the rows with the board's control among them, and the other references."""
    zero = dict.fromkeys(("mean", "low", "high"), no_change(measure))
    controls = [r | {"transfer": zero} for r in board["references"] if r["name"] == FROM_SCRATCH]
    others = [row for row in board["references"] if row["name"] != FROM_SCRATCH]
    rows = board["rows"]
    n_above = sum(bool(row["beats_scratch"] and row["rank"]) for row in rows)
    return [*rows[:n_above], *controls, *rows[n_above:]], others


def _leads(row: Row) -> bool:
    return (row["rank"] == 1 or row["tied_with_leader"]) and row["transfer_is_clear"] is not False


def _sentences(board: Board, measure: Measure) -> list[str]:
    rows, by_transfer = board["rows"], board["ranked_by"] == "transfer"
    better = "Lower" if measure.lower_is_better else "Higher"
    is_beaten = any(row["transfer_is_clear"] for row in rows)
    is_outdated = any(row["earlier_rule"] for row in (*rows, *board["references"]))
    return [
        board["about"],
        "Transfer is the ratio to training from scratch." * (by_transfer and measure.geometric),
        f"{better} is better.",
        "No ranked method has clearly beaten training from scratch."
        * (by_transfer and not is_beaten),
        "† marks runs that were made before a correction of the baselines." * is_outdated,
        board["superseded"],
    ]


def _columns(board: Board, measure: Measure) -> list[_Column]:
    """Return the columns of estimates that a board may have. The first decides the rank."""
    family = registrations()[board["scenario"]].family

    def compared(key: str, heading: str, by: Measure) -> _Column:
        return _Column(key, heading, ".2f" if by.geometric else f"+{by.form}")

    score = _Column("score", measure_name(family, measure), measure.form)
    beside = [
        _Column(each.key, measure_name(family, each), each.form)
        for each in family.measures
        if each.key in family.beside
    ]
    if board["ranked_by"] == "score":
        speed_up = _Column("speed_up", f"speed-up over {REFERENCE}", ".2f")
        return [score, *beside, compared("gap", family.gap_name, measure), speed_up]
    gain = family.gain
    second = [compared("gain", f"transfer in {gain.name}", gain)] if gain else []
    return [compared("transfer", "transfer", measure), score, *second, *beside]


def _values(row: Row) -> dict[str, Any]:
    return row | row["beside"]


def _plots(estimates: list[Estimate], measure: Measure, with_zero: bool) -> list[Estimate]:
    """Return where each estimate lies on a shared scale, in percent of the plot's width."""
    scale = math.log if measure.geometric else float
    ends = [scale(each[end]) for each in estimates if each for end in ("low", "high")]

    def place(value: float) -> float:
        return round(5 + 90 * (scale(value) - min(ends)) / ((max(ends) - min(ends)) or 1), 1)

    zero = {"zero": no_change(measure)} if with_zero else {}
    return [each and {key: place(v) for key, v in (each | zero).items()} for each in estimates]


def _estimate(value: Estimate, form: str) -> Cell:
    interval = Interval(value["mean"], value["low"], value["high"], 0) if value else None
    mean, space, ends = with_interval(interval, form).partition(" (")
    return Cell(mean, interval.mean if interval else None, space + ends)


def _cells(row: Row, columns: list[_Column], with_network: bool) -> list[Cell]:
    cells = {each.key: _estimate(_values(row)[each.key], each.form) for each in columns}
    if row["censored"]:
        cells["score"] = Cell(f"{row['censored']} of 10 runs did not finish", None)
    if row["lacks_control"]:
        cells["transfer"] = Cell(f"at best {cells['transfer'].text}", None)
    if row["reference"] == FROM_SCRATCH:
        cells["transfer"] = Cell(f"{row['transfer']['mean']:g}", row["transfer"]["mean"])
    options = "" if row["reference"] else labelled("", row["options"]).strip()
    marks = ["meta-tested" if row["meta_tested"] else options]
    marks += [f"on {row['network'] or 'an unknown network'}"] if with_network else []
    marks += ["needs its own control"] if row["lacks_control"] else []
    marks = [*filter(None, marks), *(f"{name} did nothing" for name in row["idle"])]
    name = row["name"] + (" †" if row["earlier_rule"] else "")
    rank, passes = str(row["rank"] or ""), row["passes_per_trial"]
    return [
        Cell(f"{rank} ≈" if row["tied_with_leader"] else rank, row["rank"]),
        Cell(printable(f"{name} ({'; '.join(marks)})") if marks else name, row["name"].casefold()),
        *cells.values(),
        Cell(cell(passes, ".3g"), passes),
    ]


def _status(row: Row) -> str:
    return row["status"] + (f" ({', '.join(row['reruns'])})" if row["reruns"] else "")


def _details(row: Row, measure: Measure) -> list[tuple[str, str]]:
    """Return the facts that the page shows when a row is opened."""
    own, state, tried = (row[key] for key in ("own_control", "state_bytes", "configurations_tried"))
    facts = {
        "Agent": labelled(row["agent"]["name"], row["agent"]["options"]),
        "Scenario options": labelled("", row["options"]).strip(),
        "Uses": "" if row["reference"] else row["track"].get("uses"),
        "Its own control": f"{own['mean']:{measure.form}}"
        if own
        else row["transfer_against"] and "none",
        "Compared with": row["transfer_against"],
        "Stages completed": row["censored"] and f"{row['stages_completed']:g} on average",
        "Accuracy before training": row["accuracy_before"] and f"{row['accuracy_before']:.3f}",
        "State": "not measured" if state is None else f"{state / 1e6:,.1f} MB",
        "Time for a run": printable(f"{row['seconds']:,.0f} s ({'; '.join(row['hardware'])})"),
        "Settings tried": tried and f"{tried:,}",
        "Checked": _status(row),
    }
    return [(name, text) for name, text in facts.items() if text]
