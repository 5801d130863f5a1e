"""Running an agent through a scenario, with checkpoints."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from seqbench.data.generators import Generators
from seqbench.engine import events as on
from seqbench.engine.machine import Run
from seqbench.engine.scenario import Scenario
from seqbench.errors import CannotResume, InputError
from seqbench.files import user_path
from seqbench.migrations.checkpoints import UNSUITED_OPTION, replaced_agents, with_columns
from seqbench.migrations.rules import MIXED
from seqbench.notices import log
from seqbench.records.observations import Observations
from seqbench.records.record import CHECKPOINT_NAME, AgentInfo, Record, Seconds
from seqbench.registry import as_scenario
from seqbench.runner.agent_info import Info
from seqbench.runner.agents import AgentLike, AgentMaker, find_agent
from seqbench.runner.checkpoints import Folder, Identity, Origin, Saved
from seqbench.runner.devices import find_device, repeatable, require_working
from seqbench.runner.driver import Driver
from seqbench.runner.progress import Progress
from seqbench.runner.recording import describe_platform, make_record
from seqbench.runner.state import count_parameters, has_state, moved_like, network_name
from seqbench.runner.threads import on_threads
from seqbench.runner.updates import Callback, Update, Updates

CHECKPOINT_SECONDS = 60.0
_CHECKPOINTS_AT_STAGES = 20  # at most, so that many short stages do not each pay for one

stop = threading.Event()
"""Once set, a run takes a checkpoint after its next batch and raises `KeyboardInterrupt`."""
progressed = threading.Event()
"""Set once a run in this process has saved a checkpoint that it can resume from."""


def run(
    scenario: Scenario | str,
    agent: AgentLike,
    seed: int = 0,
    *,
    agent_options: Mapping[str, Any] | None = None,
    device: str | torch.device = "cpu",
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    threads: int | None = None,
    callbacks: Iterable[Callback] = (),
) -> Record:
    """Run an agent through a scenario.

    Args:
        scenario: what `make` returned, or a scenario id.
        agent: a class or function of `(spec, seed)`, a registered name, "package.module:Class" or
            "path/to/file.py:Class". Mechanisms combine as "replay+my.py:Clip", or in a list.
        seed: decides the order of the tasks and trials, and seeds the agent.
        agent_options: further keyword arguments of the agent.
        device: "cpu", "cuda", "mps" or "auto".
        out: a folder for checkpoints and the record. The same call resumes an unfinished run
            there, or returns the finished one's record.
        progress: show the stage and each task's accuracy on standard error.
        threads: the number of torch's threads, which changes the rounding. By default it is 1, as
            in a study. It is as many as torch has if OMP_NUM_THREADS is set, or at Paper size
            with batches of more than 32 images.
        callbacks: functions that get an `Update` after each validation and each stage.

    The caller's global random generators and number of threads are left as they were.
    """
    scenario, place = as_scenario(scenario), require_working(find_device(device))
    listed = [*callbacks] if isinstance(callbacks, Iterable) else None
    if listed is None or not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions, each of which takes an Update.")
    with ExitStack() as stack:
        stack.enter_context(Generators(place).shielded())
        stack.enter_context(repeatable(place))
        stack.enter_context(on_threads(scenario, threads))
        maker = find_agent(agent, agent_options)
        stack.enter_context(maker.version.running())
        machine = Run(scenario, seed, place)
        session = _Session(
            machine,
            maker,
            lambda more: find_agent(agent, {**(agent_options or {}), **more}),
            has_checkpoint=out is not None and (user_path(out) / CHECKPOINT_NAME).exists(),
        )
        if out is not None:
            folder = session.folder(user_path(out))
            # Looking before locking lets a finished run be read from a read-only folder.
            if (finished := folder.finished()) is None:
                stack.enter_context(folder.locked())
            if finished := finished or folder.finished():
                log.warning("%s holds this run, finished. Delete it to run again.", folder.path)
                return finished
            session.resume(folder)
        return session.play([stack.enter_context(Progress()), *listed] if progress else listed)


class _Session:
    """Plays one run. `remake` finds the agent again with further options."""

    def __init__(
        self,
        machine: Run,
        maker: AgentMaker,
        remake: Callable[[dict[str, Any]], AgentMaker],
        has_checkpoint: bool,
    ) -> None:
        self._machine, self._remake = machine, remake
        self._folder: Folder | None = None
        self._origin, self._can_go_on = Origin(), True
        self._started = self._saved_at = time.perf_counter()
        try:
            self._begin(maker)
            self._asked = self.identity, maker.given
        except InputError:
            if not (has_checkpoint and UNSUITED_OPTION in maker.settings):
                raise
            # Only an earlier release can have begun a run that is refused today.
            self._remake = lambda more: remake(more | {UNSUITED_OPTION: True})
            self._begin(self._remake({}))
            self._asked = replace(self.identity, agent=maker.identity), maker.given

    def _begin(self, maker: AgentMaker) -> None:
        """Make a new agent."""
        machine, scenario = self._machine, self._machine.scenario
        self._maker, self._driver = maker, Driver(machine, maker)
        self._resumable = has_state(self._driver.agent)
        precision = getattr(self._driver.instance, "precision", None)
        self._platform = describe_platform("harness", machine.spec.device, precision)
        self._info = self._driver.info()
        agent = maker.identity.with_settings(maker.settings | self._info.settings)
        self.identity = Identity(
            scenario.id, scenario.options, machine.seed, scenario.data.fingerprint, agent
        )

    def folder(self, path: Path) -> Folder:
        network = self._info.network if self._info.rule else None
        return Folder(path, *self._asked, network)

    def resume(self, folder: Folder) -> None:
        self._folder, asked = folder, self._maker
        saved = folder.saved(self._machine.spec.device)
        if saved is None:
            # This claims the folder, and finds a state that cannot be stored before any training.
            with self._driver.generators.shielded():
                state = self._driver.agent.state_dict() if self._resumable else None
                folder.save({}, state, self._origin)
        elif not (saved.progress and self._resumable):
            lack = "the agent has no state_dict() and load_state_dict(state) of its own"
            log.warning("Starting again: %s.", "nothing was saved yet" if self._resumable else lack)
        else:
            try:
                self._load(saved)
            except CannotResume as error:
                log.warning("Starting again, since a resumed run could differ: %s.", error)
                self._can_go_on = False
                self._begin(asked)

    def _load(self, saved: Saved) -> None:
        if carried := saved.origin.carried_options:
            self._begin(self._remake(carried))
        driver, machine, progress = self._driver, self._machine, saved.progress
        with driver.generators.shielded():  # the run may have begun on another device
            state = moved_like(saved.agent_state, driver.agent.state_dict())
        driver.agent.load_state_dict(state)
        self._origin = saved.origin
        if carried:
            log.warning("This run keeps the settings that it began with: %s.", carried)
        driver.generators.restore(progress["generators"])
        driver.seconds, driver.state_bytes = progress["agent_seconds"], progress["state_bytes"]
        driver.replaced = [Info(**each) for each in replaced_agents(progress)]
        columns = machine.observations.model_dump()["columns"]
        machine.observations = Observations(**with_columns(progress["observations"], columns))
        machine.batches_done = progress["batches_done"]
        self._started -= progress["total_seconds"]
        log.info("Resuming in stage %d.", len(machine.observations.stages))
        if progress["platform"] != self._platform.model_dump():
            log.warning(
                "This run began with other versions, threads or hardware, so it may not equal an "
                "unbroken one bit for bit."
            )

    def play(self, callbacks: list[Callback]) -> Record:
        driver, logs = self._driver, self._machine.observations.stages
        every = math.ceil(len(self._machine.plan.stages) / _CHECKPOINTS_AT_STAGES)
        updates = Updates(self._machine)
        for event in self._machine.events():
            if isinstance(event, on.Pause):
                if event.stage_ended and callbacks:
                    self._tell(callbacks, updates.after_stage())
                stopping, since = stop.is_set(), time.perf_counter() - self._saved_at
                is_due = event.stage_ended and len(logs) % every == 0
                if is_due or stopping or since >= CHECKPOINT_SECONDS:
                    self._checkpoint()
                if stopping:
                    raise KeyboardInterrupt
            else:
                driver.handle(event)
                if isinstance(event, on.Checked) and callbacks:
                    self._tell(callbacks, updates.after_check())
        identity, info = self.identity.agent, driver.info()
        agent = AgentInfo(
            name=identity.name,
            options=self._maker.options,
            settings=dict(identity.settings),
            code=identity.code,
            sources=identity.sources,
            network=info.network or network_name(driver.instance),
            rule=MIXED if self._origin.is_mixed else info.rule,
            activity=info.activity,
            examples_passed=info.examples_passed,
            parameters=count_parameters(driver.instance),
            state_bytes=driver.state_bytes or None,
        )
        seconds = Seconds(agent=driver.seconds, total=time.perf_counter() - self._started)
        record = make_record(self._machine, agent, self._platform, seconds)
        if self._folder:
            self._folder.finish(record)
        return record

    def _tell(self, callbacks: list[Callback], update: Update) -> None:
        with self._driver.generators.shielded():
            for callback in callbacks:
                callback(update)

    def _checkpoint(self) -> None:
        driver = self._driver
        if self._folder and self._resumable:
            driver.catch_up()
            progress = {
                "observations": self._machine.observations.model_dump_json(exclude_none=True),
                "batches_done": self._machine.batches_done,
                "generators": driver.generators.state(),
                "state_bytes": driver.state_bytes,
                "replaced": [each.model_dump() for each in driver.replaced],
                "agent_seconds": driver.seconds,
                "total_seconds": time.perf_counter() - self._started,
                "platform": self._platform.model_dump(),
            }
            with driver.generators.shielded():
                self._folder.save(progress, driver.agent.state_dict(), self._origin)
            if self._can_go_on:
                progressed.set()
        self._saved_at = time.perf_counter()
