"""The core suite's ranking: each method's mean transfer over four streams."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from seqbench.families import SUITE
from seqbench.leaderboard.collecting import Entered, board_controls
from seqbench.leaderboard.entry import Standard
from seqbench.leaderboard.standard import passes_of
from seqbench.leaderboard.transfer import FROM_SCRATCH, Transfer, transfer_of
from seqbench.metrics.intervals import Interval, mean_interval
from seqbench.reports.table import Table
from seqbench.reports.tables import with_interval
from seqbench.text import cell

TITLE = "The core suite"
FORM = "+.3f"
MEANING = (
    "Transfer is a method's online accuracy minus its accuracy when every task is learned from "
    "scratch, by the tuned plain learner or by the method itself, whichever does better. The suite "
    "score is the mean transfer over the four streams."
)


@dataclass(frozen=True, eq=False)
class Method:
    """One method's results on all the streams of the suite."""

    name: str
    transfers: dict[str, Transfer]  # by the stream's name
    passes: float | None  # the most on any stream

    @cached_property
    def by_seed(self) -> list[float]:
        """The suite score of each seed."""
        streams = (each.by_seed or [] for each in self.transfers.values())
        return [fmean(of_seed) for of_seed in zip(*streams, strict=True)]

    @cached_property
    def score(self) -> Interval:
        """The mean suite score over the seeds, with its interval."""
        return mean_interval(self.by_seed)

    def mean(self, stream: str) -> float:
        """Return the mean transfer on one stream."""
        return fmean(self.transfers[stream].by_seed or [])

    def only(self, seeds: Collection[int]) -> "Method":
        """Return the results on some of the seeds."""
        transfers = {name: each.only(seeds) for name, each in self.transfers.items()}
        return Method(self.name, transfers, self.passes)


def methods(rows: list[Entered]) -> list[Method]:
    """Return the methods with runs and own controls on all four streams, best first.

    Only the standard track counts. A method may have a separate entry for each stream, if their
    name, agent and authors agree.
    """
    controls = board_controls(rows)
    found: dict[tuple[str, ...], dict[str, Entered]] = defaultdict(dict)
    for row in rows:
        entry = row.opened.entry
        if isinstance(entry.track, Standard) and row.scenario in controls:
            found[entry.name, entry.agent.name, *entry.authors][row.scenario] = row
    complete = []
    for (name, *_), own in found.items():
        if not own.keys() >= set(SUITE.values()):
            continue
        entered = {stream: own[scenario] for stream, scenario in SUITE.items()}
        transfers = {s: transfer_of(*row, controls[row.scenario]) for s, row in entered.items()}
        passes = max(row_passes(row) or 1 for row in entered.values())
        if all(each.own_control for each in transfers.values()):
            complete.append(Method(name, transfers, passes))
    return best_first(complete)


def row_passes(row: Entered) -> float | None:
    """Return the passes per trial of a board's row, if they are counted or declared."""
    track = row.opened.entry.track
    declared = track.passes_per_trial if isinstance(track, Standard) else None
    return passes_of(row.runs.runs.values(), declared)


def best_first(unsorted: list[Method]) -> list[Method]:
    """Return the methods in the order of their suite scores."""
    return sorted(unsorted, key=lambda each: (-each.score.mean, each.name))


def rank(method: Method, among: list[Method]) -> int:
    """Return the method's rank, which equal scores share."""
    return 1 + sum(other.score.mean > method.score.mean for other in among)


def with_zero(ranked: list[Method]) -> list[Method | None]:
    """Return the methods with None at the place of training from scratch, whose score is 0."""
    n_above = sum(each.score.mean > 0 for each in ranked)
    return [*ranked[:n_above], None, *ranked[n_above:]]


def table(ranked: list[Method], marked: Method | None = None) -> Table:
    """Return the ranking as a table. The row of `marked` is bold."""

    def row(method: Method | None) -> list[str]:
        if method is None:
            return ["", FROM_SCRATCH, *["0"] * (1 + len(SUITE)), "1"]
        means = [format(method.mean(stream), FORM) for stream in SUITE]
        place, score = str(rank(method, ranked)), with_interval(method.score, FORM)
        return [place, method.name, score, *means, cell(method.passes, ".3g")]

    n, listed = ranked[0].score.n, with_zero(ranked)
    seeds = f"means over {n} seeds, with 95% confidence intervals" if n > 1 else "from one seed"
    note = f"{MEANING} Figures are {seeds}. Passes are the examples processed for each one shown."
    bold = [(listed.index(marked), column) for column in (1, 2)] if marked else []
    header = ["rank", "method", "suite score", *SUITE, "passes"]
    return Table(TITLE, note, header, [*map(row, listed)], left=2, bold=bold)


def described(method: Method, among: list[Method]) -> dict[str, Any]:
    """Return a method's row of the ranking as JSON values."""
    return {
        "rank": rank(method, among),
        "name": method.name,
        "suite_score": method.score._asdict(),
        "suite_score_by_seed": method.by_seed,
        "transfer": {stream: method.mean(stream) for stream in SUITE},
        "passes_per_trial": method.passes,
    }
