"""`maml`: learns weights from which one SGD step does well on each task (Finn and others, 2017)."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from seqbench import Batch
from seqbench_baselines.fast import backend
from seqbench_baselines.learner import Count, NonNegative, Positive
from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.sequential import Sequential

Weights = dict[str, Tensor]
Trials = TypeVar("Trials")


def adapt(
    loss: Callable[[Weights, Trials], Tensor],
    weights: Weights,
    support: Trials,
    lr: float,
    second_order: bool = False,
) -> Weights:
    """One SGD step. At first order its gradient counts as a constant."""
    grads = torch.autograd.grad(
        loss(weights, support), [*weights.values()], create_graph=second_order
    )
    return {name: w.sub(g, alpha=lr) for (name, w), g in zip(weights.items(), grads, strict=True)}


@dataclass(eq=False, kw_only=True)
class Maml(Sequential):
    inner_lr: NonNegative | None = None
    """Of the SGD step. By default 1e-3 at Small size and 5e-4 at Paper size."""
    episode: Count = 200
    """Batches are gathered until a micro-episode has this many trials."""
    second_order: bool = False
    code_lr: Positive | None = None
    """Adam's rate for the task code's weights. By default 0.01 at Small size, else `lr`.

    There are few steps in a Small epoch, and at `lr` two tasks can stay confused for long.
    """

    kept = ("pending",)

    def __post_init__(self) -> None:
        super().__post_init__()
        default = {"small": 1e-3, "paper": 5e-4}[self.spec.size]
        self.step = default if self.inner_lr is None else self.inner_lr
        self.pending: list[list[Tensor]] = []

    def make_network(self) -> ReferenceNetwork:
        return ReferenceNetwork(self.spec, fused=not self.second_order)

    def make_optimiser(self) -> torch.optim.Optimizer:
        optimiser, code = super().make_optimiser(), self.network.from_code.weight
        rest = optimiser.param_groups[0]
        rest["params"] = [weight for weight in rest["params"] if weight is not code]
        default = 0.01 if self.spec.size == "small" else rest["lr"]
        optimiser.add_param_group({"params": [code], "lr": self.code_lr or default})
        return optimiser

    def learn(self, batch: Batch) -> None:
        self.pending.append([batch.images, batch.tasks, batch.labels, batch.ids])
        if sum(len(part[0]) for part in self.pending) >= self.episode:
            episode = Batch(*map(torch.cat, zip(*self.pending, strict=True)))
            self.pending = []
            super().learn(episode)

    def backward(self, batch: Batch) -> None:
        """Of the sum of each task's query loss, weighted by its share of the trials."""
        weights, loss = dict(self.network.named_parameters()), partial(self._loss, batch)
        for rows in _rows_by_task(batch).values():
            support, query = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            adapted = weights
            if len(support):
                adapted = adapt(loss, weights, support, self.step, self.second_order)
            (loss(adapted, query) * len(rows) / len(batch)).backward()

    def adapted(self, support: Batch) -> "_Adapted":
        self.network.eval()  # batch norm must keep its statistics
        weights, loss = dict(self.network.named_parameters()), partial(self._loss, support)
        with backend.steady(self.spec.device):
            steps = {
                t: adapt(loss, weights, r, self.step) for t, r in _rows_by_task(support).items()
            }
        return _Adapted(self, steps)

    def _loss(self, batch: Batch, weights: Weights, rows: Tensor) -> Tensor:
        trials = batch.images[rows], batch.tasks[rows]
        with self.autocast():
            logits = functional_call(self.network, weights, trials, tie_weights=False)
            return F.cross_entropy(logits, batch.labels[rows])


def _rows_by_task(batch: Batch) -> dict[int, Tensor]:
    return {task: (batch.tasks == task).nonzero()[:, 0] for task in batch.tasks.unique().tolist()}


class _Adapted:
    """Answers each task with its own adapted weights, and a task without support as the agent."""

    def __init__(self, agent: Maml, steps: dict[int, Weights]) -> None:
        self._agent = agent
        self._by_task: dict[int, Maml] = {}
        for task, weights in steps.items():
            twin = self._by_task[task] = copy.copy(agent)
            twin.network = copy.deepcopy(agent.network)
            twin.network.load_state_dict(weights, strict=False)

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        agents = (self._by_task.get(task, self._agent) for task in tasks.tolist())
        return torch.cat(
            [a.predict(images, t) for a, t in zip(agents, tasks[:, None], strict=True)], 1
        )
