"""A learner's forward and backward passes: from a batch to the gradient of its loss."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from seqbench import Batch
from seqbench_baselines.networks.fast import backend, by_hand
from seqbench_baselines.networks.units import watching

if TYPE_CHECKING:
    from seqbench_baselines.learner import Learner

Passed: TypeAlias = Tensor | by_hand.Pass  # the logits with their graph, or all that a step needs


class _Answer(NamedTuple):
    images: Tensor
    tasks: Tensor
    versions: list[int]  # of the weights
    passed: Passed


class Passes:
    """An online run asks about each batch first, and that forward pass serves for the step too."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._acting, self._step = learner, learner._acting, learner._step
        self._watched = learner.network.units if self._acting["see_units"] else []
        self._on_cpu = learner.spec.device.type == "cpu"
        self._is_plain = not (self._step or self._watched or self._acting["change_batch"])
        self._answered: _Answer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_answered": None}  # a graph cannot be copied

    def forget(self) -> None:
        self._answered = None

    def answer(self, images: Tensor, tasks: Tensor) -> Tensor | None:
        """The logits, where their pass is worth keeping."""
        learner = self._learner
        if len(tasks) != 1 or not self._on_cpu:
            return None
        with backend.steady(learner.spec.device, learner.precision):
            passed: Passed | None = self._by_hand(images)
            if isinstance(passed, by_hand.Pass):
                logits = torch.from_numpy(passed.rows[-1][:, None].copy())
            elif self._is_plain and not learner.network.has_modes:
                with torch.enable_grad(), learner.autocast():
                    logits = learner.network.every_task(images, tasks)
                passed, logits = logits[:, 0], logits.detach().clone()
            else:
                return None
        self._answered = _Answer(images.clone(), tasks.clone(), self._versions(), passed)
        return logits

    def backward(self, batch: Batch) -> None:
        """Of the cross-entropy and every penalty."""
        passed = None if self._step else self._kept(batch)
        is_simple = batch.distinct_images.shape[0] == len(batch) and batch.labels.ndim == 1
        if passed is None and is_simple and not self._step:
            passed = self._by_hand(batch.distinct_images)
        if isinstance(passed, by_hand.Pass):
            terms = self._backward_by_hand(batch, passed)
        else:
            terms = self._losses(batch, passed) + self._penalties(batch)
        if terms:
            sum(terms[1:], terms[0]).backward()

    def _by_hand(self, images: Tensor) -> by_hand.Pass | None:
        may = self._on_cpu and self._learner.precision == "fp32"
        return by_hand.forward(self._learner.network, images) if may else None

    def _kept(self, batch: Batch) -> Passed | None:
        kept, self._answered = self._answered, None
        if (
            kept
            and kept.versions == self._versions()
            and torch.equal(kept.images, batch.images)
            and kept.tasks.tolist() * len(batch) == batch.tasks.tolist()
            and batch.labels.ndim == 1
        ):
            return kept.passed
        return None

    def _versions(self) -> list[int]:
        """torch counts the changes to each tensor."""
        groups = self._learner.optimiser.param_groups
        return [weight._version for group in groups for weight in group["params"]]

    def _losses(self, batch: Batch, logits: Tensor | None) -> list[Tensor]:
        network, autocast = self._learner.network, self._learner.autocast
        with watching(self._watched, self._see) if self._watched else nullcontext():
            if self._step:
                self._step.backward(network, batch, autocast)
                return []
            with autocast():
                logits = network(batch.distinct_images, batch.tasks) if logits is None else logits
                loss = F.cross_entropy(logits, batch.labels)
        self._tell(loss.detach())
        return [loss]

    def _penalties(self, batch: Batch) -> list[Tensor]:
        terms = []
        for each in self._acting["penalty"]:
            with self._learner.autocast():
                penalty = each.penalty(self._learner.network, batch)
            if penalty is not None:
                each.count("summed penalty", penalty)
                terms.append(penalty)
        return terms

    def _backward_by_hand(self, batch: Batch, passed: by_hand.Pass) -> list[Tensor]:
        """Gives the penalties that are left to autograd."""
        for layer in range(len(self._watched)):
            self._see(layer, torch.from_numpy(passed.rows[layer + 1]))
        loss, slope = passed.loss_and_slope(batch.labels)
        self._tell(loss)
        penalised = self._acting["penalty"]
        is_pull = len(penalised) == 1 and "_as_pull" in vars(type(penalised[0]))  # no subclass
        if is_pull and (pull := penalised[0]._as_pull()).is_on(passed.parameters):
            penalised[0].count("summed penalty", passed.backward(slope, pull))
            return []
        terms = self._penalties(batch)
        passed.backward(slope)
        return terms

    def _see(self, layer: int, outputs: Tensor) -> None:
        for each in self._acting["see_units"]:
            each.see_units(layer, outputs)

    def _tell(self, loss: Tensor) -> None:
        for each in self._learner.mechanisms:
            each._context.loss = loss
