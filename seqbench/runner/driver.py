"""Calling an agent's methods as a run's events ask."""

import copy
import math
import time
from collections.abc import Mapping
from typing import Any

from seqbench.data.generators import Generators
from seqbench.engine import events as on
from seqbench.engine.machine import Run
from seqbench.engine.scenario import Scenario
from seqbench.errors import CannotResume, InputError
from seqbench.runner.agent_info import Info, info_of, summed
from seqbench.runner.agents import AgentMaker
from seqbench.runner.devices import wait_for
from seqbench.runner.per_task import AgentPerTask
from seqbench.runner.state import count_bytes, has_state


def require_methods(scenario: Scenario, agent: Any, name: str) -> None:
    """Raise `InputError` if an agent, or its class, lacks a method that the scenario needs."""
    if scenario.asks_to_adapt and not hasattr(agent, "adapted"):
        raise InputError(
            f"meta_test needs an agent with adapted(support), and {name} has none. "
            "Add the method, use maml, or drop the option."
        )
    if scenario.probes and not has_state(agent):
        raise InputError(
            f"The option probe copies the agent, but {name} has no state_dict() and "
            "load_state_dict(state) of its own. Add them, or drop the option."
        )


class Driver:
    """Holds one agent. Only its training advances the global random generators."""

    def __init__(self, run: Run, maker: AgentMaker) -> None:
        self._run, self._maker = run, maker
        self.generators = Generators(run.spec.device)
        self.generators.seed(run.seed)
        self.use(self.twin() if run.plan.agent_per_task else maker(run.spec, run.seed))
        self.seconds = 0.0
        self.state_bytes: list[int] = []
        self.replaced: list[Info] = []  # the summed facts of the agents that a control discarded
        self._before_probe: list[Any] = []
        require_methods(run.scenario, self.instance, maker.name)

    @property
    def instance(self) -> Any:
        """The user's agent. Where each task has an instance of it, this is the newest task's."""
        return self.agent.newest if isinstance(self.agent, AgentPerTask) else self.agent

    def info(self) -> Info:
        """Return the agent's facts, with counts that include the agents that it has replaced."""
        with self.generators.shielded():
            return summed([*self.replaced, info_of(self.agent)])

    def twin(self) -> Any:
        """Return a new agent, exactly as the run's own agent began."""
        if self._run.plan.agent_per_task:
            return AgentPerTask(self._new_instance, self._run.spec.n_classes)
        return self._new_instance()

    def _new_instance(self) -> Any:
        with self.generators.shielded():
            self.generators.seed(self._run.seed)
            return self._maker(self._run.spec, self._run.seed)

    def use(self, agent: Any) -> None:
        """Send all further events to this agent."""
        self.agent = self._learner = self._predictor = agent

    def handle(self, event: on.Event) -> None:
        """Call the agent's method for this event, and add the time that it takes to `seconds`."""
        started = time.perf_counter()
        match event:
            case on.Train(batch):
                self._learner.learn(batch)
            case on.Ask(images, tasks, "train"):  # part of training, and too frequent to shield
                answers_first = hasattr(type(self._predictor), "predict_before_learning")
                name = "predict_before_learning" if answers_first else "predict"
                event.logits = getattr(self._predictor, name)(images, tasks)
                self._clock(started)
                return
            case on.Ask(images, tasks):
                with self.generators.shielded():
                    started = time.perf_counter()
                    event.logits = self._predictor.predict(images, tasks)
                    self._clock(started, wait=True)
                return
            case on.BeforeCheck() if hasattr(self._learner, "before_check"):
                self._learner.before_check()
            case on.BeginStage(stage) if isinstance(self._learner, AgentPerTask):
                self._learner.begin_stage(stage, self._run.plan.resting(stage.number, []))
            case on.Checked(stage, log) if isinstance(self.agent, AgentPerTask):
                self.agent.train_all_but(self._run.plan.resting(stage.number, log.checks), stage)
            case on.BeginStage(stage) if hasattr(self._learner, "begin_stage"):
                self._learner.begin_stage(stage)
            case on.EndStage(stage, shown) if hasattr(self.agent, "end_stage"):
                self.agent.end_stage(stage, shown)
            case on.Restart():
                self.replaced = [self.info()]
                self.use(self.twin())
            case on.Adapt(support):
                with self.generators.shielded():
                    self._predictor = self._learner.adapted(support)
                if not hasattr(self._predictor, "predict"):
                    raise InputError("adapted(support) must return an object with predict().")
            case on.Unadapt():
                self._predictor = self._learner
            case on.BeginProbe():
                self._before_probe = self.generators.state()
                self._learner = self._predictor = self.twin()
                try:
                    self._learner.load_state_dict(copy.deepcopy(self.agent.state_dict()))
                except CannotResume as error:
                    raise InputError(f"The probe cannot copy the agent, because {error}.") from None
            case on.EndProbe():
                self.use(self.agent)
                self.generators.restore(self._before_probe)
            case on.Diagnose(images):
                with self.generators.shielded():
                    if has_state(self.instance):
                        self.state_bytes.append(count_bytes(self.instance.state_dict()))
                    if hasattr(self.instance, "diagnostics"):
                        event.numbers = _numbers(self.instance.diagnostics(images))
        self._clock(started, wait=not isinstance(event, on.Train) or event.run_waits_next)

    def catch_up(self) -> None:
        """Count the training that is still queued on a GPU, before anything else waits for it."""
        self._clock(time.perf_counter(), wait=True)

    def _clock(self, started: float, wait: bool = False) -> None:
        # Queued GPU work is the agent's time. Waiting after every batch would slow it.
        if wait:
            wait_for(self._run.spec.device)
        self.seconds += time.perf_counter() - started


def _numbers(diagnostics: Mapping[str, Any]) -> dict[str, float | None]:
    try:
        values = {str(k): math.nan if v is None else float(v) for k, v in diagnostics.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise InputError("diagnostics(images) must return a dict of single numbers.") from None
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
