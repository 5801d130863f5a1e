"""Turning a study into jobs, each of which is one run that a worker can carry out."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.memory import keep_freed_memory
from seqbench.notices import on_standard_error
from seqbench.records.groups import Stored
from seqbench.records.identity import AgentIdentity
from seqbench.registry import make
from seqbench.runner.agents import AgentLike, AgentMaker, find_agent, parts_of
from seqbench.runner.naming import run_folder, scenario_folder
from seqbench.studies.file import MOST_RUNS, Grid, placed, read_study
from seqbench.studies.finished import Finished
from seqbench.text import labelled
from seqbench.usercode.loading import beside, file_of, import_registering, registering_files

LOG_NAME = "log.txt"


class CodeEdited(InputError):
    """The user's code for a run was edited after the study had been planned."""


@dataclass(frozen=True)
class Job:
    """Everything that a worker process needs to carry out one run."""

    scenario: str
    options: dict[str, Any]
    agent: str
    agent_options: dict[str, Any]
    seed: int
    folder: Path
    label: str  # names the scenario and the agent
    threads: int = 1
    # The agent's identity and the scenario's options at the time when the study was planned.
    planned: tuple[AgentIdentity, dict[str, Any]] | None = None
    imports: tuple[Path, ...] = field(default_factory=registering_files)
    environment: dict[str, str] = field(default_factory=dict)
    callbacks: tuple[Any, ...] = ()
    # The agent, the scenario's options and the agent's options, as the user wrote them.
    typed: tuple[str, dict[str, Any], dict[str, Any]] | None = None
    # The agent and its options, if they may be objects that a worker cannot find by their names.
    pickled: bytes | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.label}, seed {self.seed}"

    def run(self, device: str) -> None:
        """Carry out the run in this process, or resume it from its checkpoint."""
        import torch

        from seqbench.runner.harness import run

        keep_freed_memory()
        torch.set_num_threads(self.threads)  # also for what the user's files compute on import
        with on_standard_error():
            import_registering(self.imports)
            scenario = make(self.scenario, **self.options)
            named = self.agent, self.agent_options
            agent, agent_options = pickle.loads(self.pickled) if self.pickled else named
            maker = find_agent(agent, agent_options)
            if self.planned not in (None, (maker.identity, scenario.options)):
                raise CodeEdited(
                    "The run's code was edited during the study. Start the study again."
                )
            run(
                scenario,
                agent,
                self.seed,
                agent_options=agent_options,
                device=device,
                out=self.folder,
                progress=True,
                threads=self.threads,
                callbacks=self.callbacks,
            )


class Outcome(NamedTuple):
    """How a job ended. `failure` is None if it succeeded."""

    job: Job
    failure: str | None = None
    log: Path | None = None
    was_prevented: bool = False  # the failure was not the agent's fault, such as a full disk


Starter = Callable[[list[Job], Path], Generator[Outcome, None, None]]
"""A function that runs the jobs of an output folder, and yields each outcome."""


class Planned(NamedTuple):
    """A job, with its stored run if it has already finished."""

    job: Job
    finished: Stored | None


def plan_study(path: Path, out: Path, threads: int = 1) -> list[Planned]:
    """Check every run of a study file, and return the runs in order of their seed.

    In this order, an interrupted study has about the same seeds for every agent.
    """
    grids, planned, with_data = read_study(path), dict[Path, Planned](), set[object]()
    finished = Finished(out)
    for number, grid in enumerate(grids, 1):
        try:
            for job, scenario, maker in _jobs(grid, path.parent, out, threads, with_data):
                _require_new(job, planned)
                planned[job.folder] = Planned(
                    job, finished.find(job.folder, scenario, maker, job.seed)
                )
        except InputError as error:
            raise placed(error, path, number, len(grids)) from None
    return sorted(planned.values(), key=lambda each: each.job.seed)


def plan_seeds(
    grid: Grid, out: Path | None, threads: int, callbacks: Sequence[Any] = ()
) -> list[Planned]:
    """Plan the runs of one scenario and agent, in `out` or else in their folder below runs/."""
    if grid.size() > MOST_RUNS:
        raise InputError(f"These are {grid.size():,} seeds, and the limit is {MOST_RUNS:,}.")
    planned, finished = dict[Path, Planned](), Finished(out or Path("runs"))
    for job, scenario, maker in _jobs(grid, Path(), Path("runs"), threads, set()):
        folder = out / job.folder.name if out else job.folder
        job = replace(job, folder=folder, callbacks=tuple(callbacks))
        _require_new(job, planned)
        planned[job.folder] = Planned(job, finished.find(job.folder, scenario, maker, job.seed))
    return list(planned.values())


def plan_agent(
    scenario: Scenario,
    agent: AgentLike,
    options: dict[str, Any],
    seeds: Iterable[int],
    out: Path,
    finished: Finished,
) -> list[Planned]:
    """Plan runs on one thread each, of anything that `seqbench.run` accepts as an agent."""
    maker, parent = find_agent(agent, options), out / scenario_folder(scenario)
    try:
        pickled = cloudpickle.dumps((agent, options))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"{maker.name} cannot be sent to a worker process ({error}). Save it in a file, and "
            'name it as "file.py:Class".'
        ) from None
    run, planned = (scenario.id, scenario.options, maker.name, maker.options), []
    for seed in seeds:
        folder, label = run_folder(parent, maker, seed), _label(scenario, maker)
        job = Job(*run, seed, folder, label, 1, (maker.identity, scenario.options), pickled=pickled)
        planned.append(Planned(job, finished.find(folder, scenario, maker, seed)))
    return planned


def _label(scenario: Scenario, maker: AgentMaker) -> str:
    return f"{labelled(scenario.id, scenario.options)}, {labelled(maker.name, maker.options)}"


def _require_new(job: Job, planned: dict[Path, Planned]) -> None:
    if job.folder in planned:
        raise InputError(f"The run {job} is asked for twice. Keep one.")


def _jobs(
    grid: Grid, folder: Path, out: Path, threads: int, with_data: set[object]
) -> Iterator[tuple[Job, Scenario, AgentMaker]]:
    agents = [
        (
            "+".join(beside(folder, part) for part in parts_of(agent, folder)),
            _located(options, folder),
            (agent, options),
        )
        for agent, options in grid.agent_choices()
    ]
    makers: dict[object, AgentMaker] = {}
    for name, given in grid.scenario_choices():
        options = _located(given, folder, places=("data", "data_dir"))
        scenario = make(name, **options)
        _require_data(scenario, with_data)
        parent = out / scenario_folder(scenario)
        for number, (agent, agent_options, typed) in enumerate(agents):
            if number not in makers:
                makers[number] = find_agent(agent, agent_options)
            maker = makers[number]
            _require_methods(scenario, maker)
            chosen, label = scenario.options, _label(scenario, maker)
            for seed in chain(*grid.seeds):
                place, planned = run_folder(parent, maker, seed), (maker.identity, chosen)
                run = (scenario.id, options, agent, agent_options, seed)
                job = Job(*run, place, label, threads, planned, typed=(typed[0], given, typed[1]))
                yield job, scenario, maker


def _located(options: dict[str, Any], folder: Path, places: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the options with their relative paths resolved against the study's folder."""
    located = dict(options)
    for key, value in options.items():
        if key in places and isinstance(value, str):
            located[key] = str((folder / user_path(value)).absolute())
        elif (file := file_of(value)) and (folder / file).is_file():
            located[key] = beside(folder, value)
    return located


def _require_data(scenario: Scenario, with_data: set[object]) -> None:
    """Report missing data files now. Generating or downloading data is left to the run."""
    rules, source = scenario.rules, scenario.registration.source
    place = source, getattr(rules, "data_dir", None)
    is_wanted = source.kind == "public" and not getattr(rules, "download", False)
    if source.kind == "own":
        scenario.plan(0)
    elif is_wanted and place not in with_data:
        _ = scenario.data
        with_data.add(place)


def _require_methods(scenario: Scenario, maker: AgentMaker) -> None:
    """Refuse an agent class that lacks a needed method. A function is checked when it runs."""
    if maker.methods is not None and (scenario.probes or scenario.asks_to_adapt):
        from seqbench.runner.driver import require_methods

        require_methods(scenario, maker.methods, maker.name)
