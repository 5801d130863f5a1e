"""`per-task`: a private reference network for each task. It cannot forget, and cannot transfer."""

from typing import Any

from torch import Tensor, nn

from seqbench import Batch, Spec
from seqbench_baselines.learner import NonNegative, Positive, Precision
from seqbench_baselines.sequential import Sequential


class PerTask:
    def __init__(
        self,
        spec: Spec,
        seed: int,
        *,
        lr: Positive | None = None,
        weight_decay: NonNegative = 1e-4,
        precision: Precision = "auto",
    ) -> None:
        self._make = lambda: Sequential(
            spec, seed, lr=lr, weight_decay=weight_decay, precision=precision
        )
        self.precision = self._make().precision  # making one also refuses unfit images now
        self.n_classes = spec.n_classes
        self.learners: dict[int, Sequential] = {}
        self.networks = nn.ModuleList()  # where the record counts parameters

    def _learner(self, task: int) -> Sequential:
        if task not in self.learners:
            self.learners[task] = self._make()
            self.networks.append(self.learners[task].network)
        return self.learners[task]

    def learn(self, batch: Batch) -> None:
        for task in batch.tasks.unique().tolist():
            own = batch.tasks == task
            parts = (batch.images, batch.tasks, batch.labels, batch.ids)
            self._learner(task).learn(Batch(*(part[own] for part in parts)))

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        logits = images.new_zeros(len(images), len(tasks), self.n_classes)
        for column, task in enumerate(tasks.tolist()):
            if task in self.learners:
                logits[:, column] = self.learners[task].predict(images, tasks[column, None])[:, 0]
        return logits

    def state_dict(self) -> dict[int, Any]:
        return {task: learner.state_dict() for task, learner in self.learners.items()}

    def load_state_dict(self, state: dict[int, Any]) -> None:
        self.learners, self.networks = {}, nn.ModuleList()
        for task, own in state.items():
            self._learner(task).load_state_dict(own)
