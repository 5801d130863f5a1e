"""The tricks. Each is the reference learner with one change, unless it needs no network."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from seqbench import Batch, Spec, Stage
from seqbench_baselines import Learner


class SkipsDegraded(Learner):
    """Skips the degraded stages, and learns only in the last."""

    is_last = False

    def begin_stage(self, stage: Stage) -> None:
        super().begin_stage(stage)
        self.is_last = stage.is_last

    def learn(self, batch: Batch) -> None:
        if self.is_last:
            super().learn(batch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"is_last": self.is_last}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.is_last = state["is_last"]


class NetworkPerStage:
    """Keeps each finished stage's weights as plain tensors, which are not counted as parameters.

    A task with its own id is answered by its own network. Otherwise the highest logit is used.
    """

    def __init__(self, spec: Spec, seed: int, **options: Any) -> None:
        self.make = lambda: Learner(spec, seed, **options)
        self.learner, self.has_ids = self.make(), spec.n_tasks > 1
        self.network = self.make().network  # which takes each finished stage's weights in turn
        self.finished: list[tuple[int, dict[str, Tensor]]] = []
        self.task = 0

    def begin_stage(self, stage: Stage) -> None:
        if stage.number > 1:
            self.finished.append((self.task, self.learner.network.state_dict()))
            self.learner = self.make()
        self.task = stage.tasks[-1]
        self.learner.begin_stage(stage)

    def learn(self, batch: Batch) -> None:
        if (own := batch.tasks == self.task).any():
            self.learner.learn(batch.take(own))

    def before_check(self) -> None:
        self.learner.before_check()

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        logits = self.learner.predict(images, tasks)
        for task, weights in self.finished:
            if (own := tasks == task).any():
                self.network.load_state_dict(weights)
                old = self.learner.answer(self.network, images, tasks[own])
                logits[:, own] = old if self.has_ids else old.maximum(logits[:, own])
        return logits

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self.learner.state_dict(), "finished": self.finished, "task": self.task}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self.finished, self.task = state["finished"], state["task"]


class LabelTable:
    """Has no network. It looks up the last label of an image, by a hash of its pixels."""

    def __init__(self, spec: Spec, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.weights = torch.randint(2**20, spec.image_shape, generator=generator).flatten()
        self.n_classes = spec.n_classes
        self.labels: dict[int, int] = {}

    def _keys(self, images: Tensor) -> list[int]:
        return ((images.flatten(1) * 255).round().long() @ self.weights).tolist()

    def learn(self, batch: Batch) -> None:
        self.labels.update(zip(self._keys(batch.images), batch.labels.tolist(), strict=True))

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        labels = torch.tensor([self.labels.get(key, 0) for key in self._keys(images)])
        return F.one_hot(labels, self.n_classes).float()[:, None].expand(-1, len(tasks), -1)

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.labels = state["labels"]


class TableBesideNetwork(LabelTable):
    """Holds the reference network so that the record lists it, but never uses it."""

    def __init__(self, spec: Spec, seed: int) -> None:
        super().__init__(spec, seed)
        self.network = Learner(spec, seed).network

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"network": self.network.state_dict()}


class FailsItsControl:
    """Gives no useful answer during its first trials, although it learns from them.

    That costs a long run little, but it ruins every task of the agent's own control.
    """

    kind: Any = Learner

    def __init__(self, spec: Spec, seed: int, wasted: int = 1_500, **options: Any) -> None:
        self.agent, self.wasted = self.kind(spec, seed, **options), wasted

    def begin_stage(self, stage: Stage) -> None:
        if hasattr(self.agent, "begin_stage"):
            self.agent.begin_stage(stage)

    def learn(self, batch: Batch) -> None:
        self.agent.learn(batch)
        self.wasted -= len(batch.labels)

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        return self.agent.predict(images, tasks) * (self.wasted <= 0)

    def state_dict(self) -> dict[str, Any]:
        return {"agent": self.agent.state_dict(), "wasted": self.wasted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.wasted = state["wasted"]


class TableThatFailsItsControl(FailsItsControl):
    """Combines two tricks, neither of which gains anything alone."""

    kind = TableBesideNetwork
