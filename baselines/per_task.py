"""The `per-task` agent, which has a separate learner for each task."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from seqbench import Batch, InputError, Shown, Spec, Stage
from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import overrides


class PerTaskLearner:
    """An agent that sends each task's trials to a learner of its own, made by `make`."""

    def __init__(self, spec: Spec, make: Callable[[], Learner]) -> None:
        # making one now reports unsuitable images before training
        self._make, example = make, make()
        for each in example.mechanisms:
            if overrides(each, "adapted_networks") or overrides(each, "end_stage"):
                raise InputError(
                    f"{type(each).__name__} works across tasks, and per-task keeps them apart. "
                    "Keep one of the two."
                )
        self.precision, self._info = example.precision, example.info()
        self.n_classes = spec.n_classes
        self.learners: dict[int, Learner] = {}
        self.networks = nn.ModuleList()  # the record counts the parameters of this attribute
        self._latest: int | None = None

    def _learner(self, task: int) -> Learner:
        if task not in self.learners:
            self.learners[task] = self._make()
            self.networks.append(self.learners[task].network)
        return self.learners[task]

    def begin_stage(self, stage: Stage) -> None:
        """Begin the stage for each task's learner, with an equal share of the trials."""
        each = stage.n_trials and math.ceil(stage.n_trials / len(stage.tasks))
        for task in stage.tasks:
            self._learner(task).begin_stage(replace(stage, tasks=(task,), n_trials=each))
        self._latest = stage.tasks[-1]

    def learn(self, batch: Batch) -> None:
        """Give each task's trials to that task's learner."""
        for task in batch.tasks.unique().tolist():
            self._learner(task).learn(batch.take(batch.tasks == task))

    def before_check(self) -> None:
        """Let every learner prepare for validation."""
        for learner in self.learners.values():
            learner.before_check()

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        """Remember the stage's newest task, for `diagnostics`."""
        self._latest = stage.tasks[-1]

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return each learner's logits for its task, and zeros for a task not yet seen."""
        logits = images.new_zeros(len(images), len(tasks), self.n_classes)
        for column, task in enumerate(tasks.tolist()):
            if task in self.learners:
                logits[:, column] = self.learners[task].predict(images, tasks[column, None])[:, 0]
        return logits

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        """Return the diagnostics of the network that learns the stage's newest task."""
        return {} if self._latest is None else self.learners[self._latest].diagnostics(images)

    def state_dict(self) -> dict[int, Any]:
        """Return each learner's state, by task."""
        return {task: learner.state_dict() for task, learner in self.learners.items()}

    def load_state_dict(self, state: dict[int, Any]) -> None:
        """Replace the learners by new ones in the given states."""
        self.learners, self.networks = {}, nn.ModuleList()
        for task, own in state.items():
            self._learner(task).load_state_dict(own)

    def info(self) -> dict[str, Any]:
        """Return the learners' counts, summed."""
        infos = [learner.info() for learner in self.learners.values()]
        activity: dict[str, dict[str, float]] = {}
        for info in infos:
            for method, counts in info["activity"].items():
                total = activity.setdefault(method, {})
                total |= {what: total.get(what, 0) + amount for what, amount in counts.items()}
        passed = [info["examples_passed"] for info in infos]
        examples = None if None in passed else sum(passed)
        return self._info | {"activity": activity, "examples_passed": examples}
