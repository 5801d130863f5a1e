"""Running an agent through a scenario, with checkpoints."""

import json
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from seqbench.data.generators import Generators
from seqbench.engine import events as on
from seqbench.engine.machine import Run
from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.notices import log
from seqbench.records.observations import Observations
from seqbench.records.record import AgentInfo, Record, Seconds
from seqbench.registry import as_scenario
from seqbench.runner.agents import AgentLike, AgentMaker, find_agent
from seqbench.runner.checkpoints import Folder, Identity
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
        scenario: from `make`, or an id.
        agent: a class or function of `(spec, seed)`, a registered name, "package.module:Class" or
            "path/to/file.py:Class". Mechanisms combine as "replay+my.py:Clip", or in a list.
        agent_options: further keyword arguments of the agent.
        device: "cpu", "cuda", "mps" or "auto".
        out: a folder for checkpoints and the record. The same call resumes an unfinished run
            there, or returns the finished one's record.
        progress: show the stage and each task's accuracy on standard error.
        threads: of torch, which change the rounding. By default 1 at Small size, as in a study;
            at Paper size, or if OMP_NUM_THREADS is set, as many as torch has.
        callbacks: functions that get an `Update` after each check and each stage.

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
        maker = find_agent(agent, agent_options, scenario.registration.reference)
        stack.enter_context(maker.version.running())
        machine = Run(scenario, seed, place)
        session = _Session(machine, maker)
        if out is not None:
            folder = Folder(user_path(out), session.identity)
            # Looking before locking lets a finished run be read from a read-only folder.
            if (finished := folder.finished()) is None:
                stack.enter_context(folder.locked())
            if finished := finished or folder.finished():
                log.warning("%s holds this run, finished. Delete it to run again.", folder.path)
                return finished
            session.resume(folder)
        return session.play([stack.enter_context(Progress()), *listed] if progress else listed)


class _Session:
    def __init__(self, machine: Run, maker: AgentMaker) -> None:
        self._machine, self._maker = machine, maker
        self._folder: Folder | None = None
        self._started = self._saved_at = time.perf_counter()
        self._driver = Driver(machine, maker)
        self._resumable = has_state(self._driver.agent)
        precision = getattr(self._driver.agent, "precision", None)
        self._platform = describe_platform("harness", machine.spec.device, precision)
        scenario, more = machine.scenario, self._facts().get("settings", {})
        agent = maker.identity.with_settings(maker.settings | more)
        self.identity = Identity(
            scenario.id, scenario.options, machine.seed, scenario.data.fingerprint, agent
        )

    def _facts(self) -> dict[str, Any]:
        """What our own agents add to their records."""
        return getattr(self._driver.agent, "__seqbench_facts__", dict)()

    def resume(self, folder: Folder) -> None:
        driver, machine, self._folder = self._driver, self._machine, folder
        saved = folder.saved(machine.spec.device)
        if saved is None:
            # This claims the folder, and finds a state that cannot be stored before any training.
            with driver.generators.shielded():
                folder.save({}, driver.agent.state_dict() if self._resumable else None)
            return
        progress, state = saved
        if not (progress and self._resumable):
            lack = "the agent has no state_dict() and load_state_dict(state) of its own"
            log.warning("Starting again: %s.", "nothing was saved yet" if self._resumable else lack)
            return
        with driver.generators.shielded():  # the run may have begun on another device
            state = moved_like(state, driver.agent.state_dict())
        driver.agent.load_state_dict(state)
        driver.generators.restore(progress["generators"])
        driver.seconds, driver.state_bytes = progress["agent_seconds"], progress["state_bytes"]
        columns = machine.observations.model_dump(include={"columns"})  # format 1 had none
        machine.observations = Observations(**columns | json.loads(progress["observations"]))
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
        every = -(-len(self._machine.plan.stages) // _CHECKPOINTS_AT_STAGES)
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
            elif not isinstance(event, on.Checked):
                driver.handle(event)
            elif callbacks:
                self._tell(callbacks, updates.after_check())
        identity, facts = self.identity.agent, self._facts()
        agent = AgentInfo(
            name=identity.name,
            options=self._maker.options,
            settings=dict(identity.settings),
            code=identity.code,
            sources=identity.sources,
            network=facts.get("network") or network_name(driver.agent),
            rule=facts.get("rule"),
            activity=_finite(facts.get("activity")),
            parameters=count_parameters(driver.agent),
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
                "agent_seconds": driver.seconds,
                "total_seconds": time.perf_counter() - self._started,
                "platform": self._platform.model_dump(),
            }
            with driver.generators.shielded():
                self._folder.save(progress, driver.agent.state_dict())
            progressed.set()
        self._saved_at = time.perf_counter()


def _finite(activity: dict[str, dict[str, float]] | None) -> dict[str, dict[str, float]] | None:
    """A count that has overflowed must not cost the run its record."""
    return {
        method: {what: float(np.nan_to_num(amount)) for what, amount in counts.items()}
        for method, counts in (activity or {}).items()
    } or None
