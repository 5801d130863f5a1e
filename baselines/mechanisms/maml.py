"""`maml`: learns weights from which one SGD step does well on each task (Finn and others, 2017)."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch, InputError
from seqbench_baselines.mechanism import Step
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.mastery import ReferenceNetwork
from seqbench_baselines.ranges import Count, NonNegative, Positive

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
        loss(weights, support),
        [*weights.values()],
        create_graph=second_order,
        materialize_grads=True,
    )
    return {name: w.sub(g, alpha=lr) for (name, w), g in zip(weights.items(), grads, strict=True)}


class Maml(Step):
    inner_lr: NonNegative | None = None
    """Of the SGD step. By default the reference learner's rate."""
    episode: Count = 200
    """Batches are gathered until a micro-episode has this many trials, or a check comes."""
    second_order: bool = False
    code_lr: Positive | None = None
    """The rate for the mastery network's task code. By default 0.01 at Small size, else `lr`.

    There are few steps in a Small epoch, and at `lr` two tasks can stay confused for long.
    """

    counts = ("inner steps",)

    def architecture(self) -> dict[str, Any]:
        return {"fused": False} if self.second_order else {}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.step = self._context.reference.lr if self.inner_lr is None else self.inner_lr
        self.pending: list[list[Tensor]] = []
        if isinstance(network, ReferenceNetwork):
            code, rest = network.from_code.weight, optimiser.param_groups[0]
            rest["params"] = [weight for weight in rest["params"] if weight is not code]
            lr = self.code_lr or network.layout.code_lr or rest["lr"]
            optimiser.add_param_group({"params": [code], "lr": lr})
        elif self.code_lr:
            raise InputError(f"{network.network_name} has no task code. Drop code_lr.")

    def gather(self, batch: Batch | None) -> Batch | None:
        if batch is not None:
            self.pending.append([batch.images, batch.tasks, batch.labels, batch.ids])
            if sum(len(part[0]) for part in self.pending) < self.episode:
                return None
        pending, self.pending = self.pending, []
        return Batch(*map(torch.cat, zip(*pending, strict=True))) if pending else None

    def backward(self, network: Network, batch: Batch, autocast: Callable[[], Any]) -> None:
        """Of the sum of each task's query loss, weighted by its share of the trials."""
        weights, loss = _trained(network), partial(_loss, network, autocast, batch)
        for rows in _rows_by_task(batch).values():
            support, query = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            adapted = weights
            if len(support):
                adapted = adapt(loss, weights, support, self.step, self.second_order)
                self.count("inner steps", bool(self.step))
            (loss(adapted, query) * len(rows) / len(batch)).backward()

    def adapted(self, learner: Any, support: Batch) -> "_Adapted":
        network = learner.network.eval()  # batch norm must keep its statistics
        weights, loss = _trained(network), partial(_loss, network, learner.autocast, support)
        with backend.steady(self.spec.device, learner.precision):
            steps = {
                t: adapt(loss, weights, r, self.step) for t, r in _rows_by_task(support).items()
            }
        return _Adapted(learner, steps)


def _trained(network: Network) -> Weights:
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


def _loss(
    network: Network, autocast: Callable[[], Any], batch: Batch, weights: Weights, rows: Tensor
) -> Tensor:
    with autocast():
        logits = functional_call(network, weights, (batch.images[rows], batch.tasks[rows]))
        return F.cross_entropy(logits, batch.labels[rows])


def _rows_by_task(batch: Batch) -> dict[int, Tensor]:
    return {task: (batch.tasks == task).nonzero()[:, 0] for task in batch.tasks.unique().tolist()}


class _Adapted:
    """Answers each task with its own adapted weights, and a task without support as the learner."""

    def __init__(self, learner: Any, steps: dict[int, Weights]) -> None:
        self._learner = learner
        self._networks = {task: copy.deepcopy(learner.network) for task in steps}
        for task, weights in steps.items():
            self._networks[task].load_state_dict(weights, strict=False)

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        networks = (self._networks.get(task, self._learner.network) for task in tasks.tolist())
        pairs = zip(networks, tasks[:, None], strict=True)
        return torch.cat([self._learner.answer(each, images, task) for each, task in pairs], 1)
