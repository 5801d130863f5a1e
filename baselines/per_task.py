"""A private learner for each task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from seqbench import Batch, InputError, Shown, Spec, Stage
from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import Step, overrides


class PerTaskLearner:
    def __init__(self, spec: Spec, make: Callable[[], Learner]) -> None:
        self._make, example = make, make()  # which also refuses unfit images now
        for each in example.mechanisms:
            if isinstance(each, Step) or overrides(each, "end_stage"):
                raise InputError(
                    f"{type(each).__name__} works across tasks, and per-task keeps them apart. "
                    "Keep one of the two."
                )
        self.precision, self._facts = example.precision, example.__seqbench_facts__()
        self.n_classes = spec.n_classes
        self.learners: dict[int, Learner] = {}
        self.networks = nn.ModuleList()  # where the record counts parameters
        self._latest: int | None = None

    def _learner(self, task: int) -> Learner:
        if task not in self.learners:
            self.learners[task] = self._make()
            self.networks.append(self.learners[task].network)
        return self.learners[task]

    def begin_stage(self, stage: Stage) -> None:
        each = stage.n_trials and -(-stage.n_trials // len(stage.tasks))
        for task in stage.tasks:
            self._learner(task).begin_stage(replace(stage, tasks=(task,), n_trials=each))
        self._latest = stage.tasks[-1]

    def learn(self, batch: Batch) -> None:
        for task in batch.tasks.unique().tolist():
            own = batch.tasks == task
            parts = (batch.images, batch.tasks, batch.labels, batch.ids)
            self._learner(task).learn(Batch(*(part[own] for part in parts)))

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        self._latest = stage.tasks[-1]

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        logits = images.new_zeros(len(images), len(tasks), self.n_classes)
        for column, task in enumerate(tasks.tolist()):
            if task in self.learners:
                logits[:, column] = self.learners[task].predict(images, tasks[column, None])[:, 0]
        return logits

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        """Of the network of the stage's newest task."""
        return {} if self._latest is None else self.learners[self._latest].diagnostics(images)

    def state_dict(self) -> dict[int, Any]:
        return {task: learner.state_dict() for task, learner in self.learners.items()}

    def load_state_dict(self, state: dict[int, Any]) -> None:
        self.learners, self.networks = {}, nn.ModuleList()
        for task, own in state.items():
            self._learner(task).load_state_dict(own)

    def __seqbench_facts__(self) -> dict[str, Any]:
        activity: dict[str, dict[str, float]] = {}
        for learner in self.learners.values():
            for method, counts in learner.__seqbench_facts__()["activity"].items():
                total = activity.setdefault(method, {})
                total |= {what: total.get(what, 0) + amount for what, amount in counts.items()}
        return self._facts | {"activity": activity}
