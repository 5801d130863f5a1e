"""Training from scratch where tasks overlap in time: an instance of the agent for each task."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from seqbench.agent import Batch, Stage
from seqbench.engine.answers import checked_logits
from seqbench.engine.shown import Shown
from seqbench.errors import InputError
from seqbench.runner.agent_info import info_of, summed
from seqbench.runner.state import has_state, moved_like


class AgentPerTask:
    """An agent that gives each task's trials to an instance that sees no other task.

    It has the optional methods that the instances have.

    Args:
        make: Returns a new instance, exactly as the agent of an ordinary run would begin.
        n_classes: The number of logits in an answer.
    """

    def __init__(self, make: Callable[[], Any], n_classes: int) -> None:
        self._make, self._n_classes = make, n_classes
        self._untrained = make()  # it answers for the tasks that have not begun
        self._agents: dict[int, Any] = {}  # oldest first
        self._stages_begun = Counter[int]()
        self._training: list[int] = []  # the tasks whose instances have begun the current stage
        if has_state(self._untrained):
            self.state_dict, self.load_state_dict = self._state_dict, self._load_state_dict
        if hasattr(self._untrained, "adapted"):
            self.adapted = self._adapted

    @property
    def newest(self) -> Any:
        """The instance of the newest task. A record states its size and its diagnostics."""
        return next(reversed(self._agents.values()), self._untrained)

    def _own_stage(self, stage: Stage, task: int) -> Stage:
        """Return the stage as the task's instance knows it, which counts only its own stages."""
        n_trials = stage.n_trials if len(stage.tasks) == 1 else None
        return replace(stage, number=self._stages_begun[task], tasks=(task,), n_trials=n_trials)

    def _having(self, method: str) -> Iterator[tuple[int, Any]]:
        """Yield the tasks in training with their instances, if those have the method."""
        agents = ((task, self._agents[task]) for task in self._training)
        return ((task, agent) for task, agent in agents if hasattr(agent, method))

    def begin_stage(self, stage: Stage, resting: Collection[int]) -> None:
        """Begin a stage, in which the instances of the resting tasks take no part for now."""
        self._training = []
        self.train_all_but(resting, stage)

    def train_all_but(self, resting: Collection[int], stage: Stage) -> None:
        """Begin the stage for its other tasks, if they have not begun it yet."""
        for task in map(int, stage.tasks):
            if task in resting or task in self._training:
                continue
            self._training.append(task)
            self._stages_begun[task] += 1
            if task not in self._agents:
                self._agents[task] = self._make()
            if hasattr(self._agents[task], "begin_stage"):
                self._agents[task].begin_stage(self._own_stage(stage, task))

    def learn(self, batch: Batch) -> None:
        """Give each task's trials to its instance, unless that is resting."""
        for task in sorted(self._training):
            if (is_own := batch.tasks == task).any():
                self._agents[task].learn(batch.take(is_own))

    def before_check(self) -> None:
        """Let the instances that are in training prepare for a validation."""
        for _, agent in self._having("before_check"):
            agent.before_check()

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        """Let each instance that took part look at its task's trials of the whole stage."""
        for task, agent in self._having("end_stage"):
            own = shown.of_task(task)
            agent.end_stage(self._own_stage(stage, task), own)
            own.close()

    def predict(self, images: Tensor, tasks: Tensor) -> np.ndarray:
        """Return the logits [N, T, classes], each task's from its own instance."""
        return _Predictors(self._agents, self._untrained, self._n_classes).predict(images, tasks)

    def _adapted(self, support: Batch) -> "_Predictors":
        adapted = {task: self._agents[task].adapted(own) for task, own in _by_task(support)}
        if not all(hasattr(each, "predict") for each in adapted.values()):
            raise InputError("adapted(support) must return an object with predict().")
        return _Predictors(self._agents | adapted, self._untrained, self._n_classes)

    def info(self) -> dict[str, Any]:
        """Return the newest instance's facts, with the counts summed over all instances."""
        agents = self._agents.values() or [self._untrained]
        return summed([*map(info_of, agents)]).model_dump()

    def _state_dict(self) -> dict[str, Any]:
        return {
            "agents": {task: agent.state_dict() for task, agent in self._agents.items()},
            "stages_begun": dict(self._stages_begun),
            "training": self._training,
        }

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        self._stages_begun, self._training = Counter(state["stages_begun"]), state["training"]
        self._agents = {task: self._make() for task in state["agents"]}
        for task, agent in self._agents.items():
            agent.load_state_dict(moved_like(state["agents"][task], agent.state_dict()))


class _Predictors:
    """Answers each task with its own predictor, or else with `other`."""

    def __init__(self, by_task: dict[int, Any], other: Any, n_classes: int) -> None:
        self._by_task, self._other, self._n_classes = by_task, other, n_classes

    def predict(self, images: Tensor, tasks: Tensor) -> np.ndarray:
        columns = []
        for number, task in enumerate(tasks.tolist()):
            predictor = self._by_task.get(task, self._other)
            # An agent may change the tensors that it gets.
            answer = predictor.predict(images.clone(), tasks[number, None].clone())
            columns.append(checked_logits(answer, (len(images), 1, self._n_classes)))
        return np.concatenate(columns, axis=1)


def _by_task(batch: Batch) -> Iterator[tuple[int, Batch]]:
    for task in batch.tasks.unique().tolist():
        yield task, batch.take(batch.tasks == task)
