"""Planning the suite's runs, and carrying them out."""

import os
import sys
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seqbench.core_suite.result import SuiteResult
from seqbench.errors import InputError
from seqbench.families import SUITE
from seqbench.files import user_path
from seqbench.leaderboard import collecting, stored
from seqbench.leaderboard.entry import SEEDS
from seqbench.leaderboard.rules import control_options
from seqbench.leaderboard.standard import passes_of
from seqbench.leaderboard.suite import Method, methods
from seqbench.leaderboard.transfer import Transfer
from seqbench.notices import log
from seqbench.records.groups import Group, grouped
from seqbench.records.record import load
from seqbench.registry import make
from seqbench.runner.agents import AgentLike, agent_name, find_agent, options_by_name
from seqbench.runner.naming import run_folder
from seqbench.studies import local, tracking
from seqbench.studies.file import parse_seeds
from seqbench.studies.finished import Finished
from seqbench.studies.jobs import Outcome, Planned, Starter, plan_agent
from seqbench.studies.tried import read_tuning
from seqbench.text import printable
from seqbench.usercode.values import digest

Seeds = int | str | Iterable[int]
Tuning = bool | str | os.PathLike[str] | None

_MOST_SEEDS = 1000


class RunsFailed(InputError):
    """Some of the suite's runs ended in an error. A score without them could be too good."""


def suite(
    agent: AgentLike,
    seeds: Seeds = SEEDS,
    *,
    agent_options: Mapping[str, Any] | None = None,
    tuning: Tuning = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> SuiteResult:
    """Run an agent on the four streams of the core suite, and rank it among the baselines.

    The runs go in parallel, with progress on standard error. The same call resumes them.

    Args:
        agent: Anything that `seqbench.run` accepts, such as a class or a baseline's name.
        seeds: Some or all of seeds 0 to 9. While you develop a method, use seeds from 1000 up. No
            baselines are stored for those, so the result then has a score but no rank.
        agent_options: The agent's keyword arguments. They replace those from `tuning`.
        tuning: The folder that `seqbench tune` wrote, so that each stream gets the options chosen
            for it. For a baseline, True gives its tuned options from the leaderboard.
        out: The folder for the runs, the figure and the tables. By default one under `runs/`.
        workers: How many runs go at once. By default enough to use all cores or GPUs.
        device: "cpu", "cuda", "mps" or "auto".

    Raises:
        InputError: If an argument is invalid, or if a run fails. Finished runs are kept.
    """
    if not (workers is None or (isinstance(workers, int) and 1 <= workers <= 1000)):
        raise InputError(f"workers must be a whole number from 1 to 1000, not {workers!r}.")
    return play(plan(agent, seeds, agent_options, tuning, out), local.starter(device, workers))


@dataclass(frozen=True, eq=False)
class _Stream:
    """The planned runs on one stream, each list in the order of the seeds."""

    runs: list[Planned]
    own_control: list[Planned]
    board_control: list[Planned] | Group  # a group if its runs are stored


@dataclass(frozen=True, eq=False)
class SuitePlan:
    """All the runs that one agent's suite needs."""

    name: str  # in the tables, without its file or module
    seeds: list[int]
    folder: Path
    streams: dict[str, _Stream]

    @property
    def planned(self) -> list[Planned]:
        """Every run once, seed by seed. The short controls come last, to keep all workers busy."""
        streams = self.streams.values()
        lists = [each.runs for each in streams] + [each.own_control for each in streams]
        lists += [each.board_control for each in streams if isinstance(each.board_control, list)]
        unique = {each.job.folder: each for runs in lists for each in runs}
        return sorted(unique.values(), key=lambda each: each.job.seed)

    @cached_property
    def _baselines(self) -> list[Method]:
        return methods(collecting.shipped({*SUITE.values()})) if _are_stored(self.seeds) else []

    def result(self, seeds: list[int]) -> SuiteResult:
        """Return the result on some of the seeds, whose runs must all have finished."""

        def group(runs: list[Planned] | Group) -> Group:
            if isinstance(runs, Group):
                return runs.only(seeds)
            wanted = (each for each in runs if each.job.seed in seeds)
            return grouped(done.record if done else load(job.folder) for job, done in wanted)[0]

        transfers = {
            name: Transfer(group(each.runs), group(each.board_control), group(each.own_control))
            for name, each in self.streams.items()
        }
        baselines = [each.only(seeds) for each in self._baselines]
        is_taken = any(each.name == self.name for each in baselines)
        passes = passes_of([run for each in transfers.values() for run in each.runs.runs.values()])
        own = Method(self.name + (" (this run)" if is_taken else ""), transfers, passes)
        return SuiteResult(own, baselines, self.folder)


def plan(
    agent: AgentLike,
    seeds: Seeds,
    agent_options: Mapping[str, Any] | None,
    tuning: Tuning,
    out: str | os.PathLike[str] | None,
) -> SuitePlan:
    """Check the arguments of `suite`, and return its runs."""
    listed = parse_seeds(seeds, _MOST_SEEDS)
    if not _are_stored(listed) and listed[0] in SEEDS:
        raise InputError(
            "Give seeds from 0 to 9, or tuning seeds such as 1000, but not some of each."
        )
    given, chosen = options_by_name(agent_options), _tuned_options(agent_name(agent), tuning)
    options_on = {each: chosen.get(each, {}) | given for each in SUITE.values()}
    maker = find_agent(agent, next(iter(options_on.values())))
    if out is None:
        parent = Path("runs", "suite" if _are_stored(listed) else "suite-tuning")
        out = run_folder(parent, maker, 0).parent
        out = out.with_name(f"{out.name},tuning={digest(repr(chosen))}") if chosen else out
    folder, controls = user_path(out), collecting.shipped_controls({*SUITE.values()})
    finished, streams = Finished(folder), {}
    for name, scenario in SUITE.items():
        whole, short = make(scenario), make(scenario, **control_options(scenario)[-1])
        options, control = options_on[scenario], controls[scenario]
        plain = control.first.agent
        streams[name] = _Stream(
            plan_agent(whole, agent, options, listed, folder, finished),
            plan_agent(short, agent, options, listed, folder, finished),
            control
            if _are_stored(listed)
            else plan_agent(short, plain.name, plain.options, listed, folder, finished),
        )
    label = "+".join(part.rpartition(":")[2] for part in maker.name.split("+"))
    return SuitePlan(label, listed, folder, streams)


def _are_stored(seeds: list[int]) -> bool:
    return all(seed in SEEDS for seed in seeds)


def _tuned_options(agent: str, tuning: Tuning) -> dict[str, dict[str, Any]]:
    """Return the options that tuning chose for the agent, by scenario id."""
    if tuning is None or isinstance(tuning, bool):
        return {each: stored.tuned_options(each, agent) for each in SUITE.values() if tuning}
    chosen = {
        each.scenario: dict(each.agent_options)
        for each in read_tuning(user_path(tuning))
        if each.chosen and each.agent == agent and not each.options
        if each.scenario in SUITE.values()
    }
    if not chosen:
        raise InputError(
            f"{tuning} chose no options for {agent} on any stream of the suite. Tune it on "
            f"{', '.join(SUITE.values())}."
        )
    for scenario in (each for each in SUITE.values() if each not in chosen):
        log.warning("The tuning has no options for %s, so the agent is untuned there.", scenario)
    return chosen


def play(planned: SuitePlan, start: Starter) -> SuiteResult:
    """Carry out the runs that have not finished, and write the result's files."""
    left = tracking.unfinished(planned.planned)
    if failures := tracking.follow(left, _with_first_table(planned, start(left, planned.folder))):
        raise RunsFailed(
            f"{tracking.describe_failure(failures[0])}\nThe suite has stopped, because it has no "
            "score without that run. The finished runs are kept."
        )
    result = planned.result(planned.seeds)
    result.save(planned.folder)
    print(
        printable(f"The runs, the figure and the tables are in {planned.folder}"), file=sys.stderr
    )
    return result


def _with_first_table(
    planned: SuitePlan, outcomes: Generator[Outcome, None, None]
) -> Generator[Outcome, None, None]:
    """Pass the outcomes on up to the first failure, and print a table once one seed is complete."""
    first = planned.seeds[0]
    left = {job.folder: job.seed for job, done in planned.planned if not done}
    with closing(outcomes):
        for outcome in outcomes:
            yield outcome
            if outcome.failure is not None:
                return
            if left.pop(outcome.job.folder) == first and left and first not in left.values():
                print(f"\nAfter the first seed:\n\n{planned.result([first])}\n", file=sys.stderr)
