"""One run of a study, as a worker is given it, and a study file's list of them."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from seqbench.doors.agents import AgentMaker, agent_file, code_digest, find_agent
from seqbench.doors.naming import agent_folder, run_folder, scenario_folder
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import on_standard_error
from seqbench.records.record import FILE_NAME, load
from seqbench.scenarios.registry import OWN_SET, PUBLIC_SETS
from seqbench.scenarios.scenario import Scenario, make
from seqbench.studies.file import Grid, placed, read_study
from seqbench.text import labelled

LOG_NAME = "log.txt"


@dataclass(frozen=True)
class Job:
    scenario: str
    options: dict[str, Any]
    agent: str
    agent_options: dict[str, Any]
    seed: int
    folder: Path
    label: str  # of the scenario and the agent
    threads: int = 1
    code: str | None = None  # of the agent's file, when the study began
    environment: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.label}, seed {self.seed}"

    def run(self, device: str) -> None:
        import torch

        from seqbench.doors.harness import run

        if self.code not in (None, code_digest(self.agent)):
            raise InputError("The agent's file was edited during the study. Start the study again.")
        torch.set_num_threads(self.threads)
        with on_standard_error():
            run(
                make(self.scenario, **self.options),
                self.agent,
                self.seed,
                agent_options=self.agent_options,
                device=device,
                out=self.folder,
                progress=True,
            )


class Outcome(NamedTuple):
    job: Job
    failure: str | None = None
    log: Path | None = None


class Planned(NamedTuple):
    job: Job
    finished: bool


def plan_study(path: Path, out: Path, threads: int = 1) -> list[Planned]:
    """Every run, checked. Each seed comes before the next, so a part of a study is balanced."""
    grids, planned, with_data = read_study(path), {}, set[object]()
    for number, grid in enumerate(grids, 1):
        try:
            for job, maker in _jobs(grid, path.parent, out, threads, with_data):
                if job.folder in planned:
                    raise InputError(f"The run {job} is asked for twice. Keep one.")
                planned[job.folder] = Planned(job, _is_finished(job, maker))
        except InputError as error:
            raise placed(error, path, number, len(grids)) from None
    return sorted(planned.values(), key=lambda each: each.job.seed)


def _jobs(
    grid: Grid, beside: Path, out: Path, threads: int, with_data: set[object]
) -> Iterator[tuple[Job, AgentMaker]]:
    agents = []
    for agent, agent_options in grid.agent_choices():
        if file := agent_file(agent):
            agent = f"{(beside / file).absolute()}:{agent.rpartition(':')[2]}"
        maker = find_agent(agent, agent_options)
        agents.append((agent, agent_options, maker, agent_folder(maker)))
    for name, options in grid.scenario_choices():
        for key in ("data", "data_dir"):
            if isinstance(options.get(key), str):
                options[key] = str((beside / user_path(options[key])).absolute())
        scenario = make(name, **options)
        _require_data(scenario, with_data)
        parent = scenario_folder(scenario)
        for agent, agent_options, maker, child in agents:
            _require_methods(scenario, maker)
            label = f"{labelled(scenario.id, scenario.options)}, "
            label += labelled(maker.name, maker.options)
            for seed in chain(*grid.seeds):
                folder = run_folder(out, parent, child, seed)
                job = Job(
                    scenario.id,
                    options,
                    agent,
                    agent_options,
                    seed,
                    folder,
                    label,
                    threads,
                    maker.code,
                )
                yield job, maker


def _require_data(scenario: Scenario, with_data: set[object]) -> None:
    """Files that are missing are found now. What is rendered or downloaded is left to the run."""
    rules, name = scenario.rules, scenario.entry.data
    source = name, getattr(rules, "data_dir", None)
    wanted = name in PUBLIC_SETS and not getattr(rules, "download", False)
    if name == OWN_SET or (wanted and source not in with_data):
        _ = scenario.data
        with_data.add(source)


def _require_methods(scenario: Scenario, maker: AgentMaker) -> None:
    """What a function will make is not known until it runs, but a class shows its methods."""
    from seqbench.doors.driver import require_methods

    if isinstance(maker.factory, partial) and inspect.isclass(maker.factory.func):
        require_methods(scenario, maker.factory.func, maker.name)


def _is_finished(job: Job, maker: AgentMaker) -> bool:
    if not (job.folder / FILE_NAME).exists():
        return False
    record = load(job.folder)
    same = (record.scenario, record.seed, record.agent.name) == (job.scenario, job.seed, maker.name)
    if not same or any(record.agent.settings.get(k) != v for k, v in maker.settings.items()):
        raise InputError(
            f"{job.folder} holds a different run, as after a change to the agent's defaults. "
            "Delete it, or choose another --out."
        )
    return True
