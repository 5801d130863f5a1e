"""`ewc`: holds on to the weights that mattered to earlier stages (Kirkpatrick and others, 2017).

This is the online form. It adds (λ / 2) Σ importance · (θ − anchor)² to the loss, where the anchor
is the weights at the end of the last stage, so its state does not grow.

The published importance is the diagonal of the Fisher information, summed over the stages. No one λ
suits it: it vanishes when the network is sure of its answers, and grows with every stage. So by
default each stage's Fisher information is divided by the network's uncertainty, 1 − Σ p², and the
stages are averaged. The penalty then approximates the squared change of the earlier logits, which
has the same scale in every network.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Batch, InputError, Shown, Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count, NonNegative

_MOST_CLASSES = 10  # with more, the published form also estimates the sum over the classes
_PASSES = 20  # backward passes among which the default form divides its samples
_LEAST_UNCERTAINTY = 1e-12


class Ewc(Mechanism):
    """Penalises changes to the weights that mattered to earlier stages."""

    relative_strength: NonNegative = 1.0
    """λ, the weight of the penalty in the default form, whose importances are normalised."""
    strength: NonNegative | None = None
    """If given, the published form is used, with this λ. Split MNIST needs about 1e4."""
    samples: Count = 200
    """The number of a stage's training examples from which the Fisher information is estimated."""

    counts = ("summed penalty",)
    needs_boundaries = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Begin with no importances."""
        if self.strength is not None and self.relative_strength != type(self).relative_strength:
            raise InputError("ewc takes either strength or relative_strength. Keep one.")
        self.anchor: dict[str, Tensor] = {}
        self.importance: dict[str, Tensor] = {}  # summed over the stages
        self.n_stages = 0

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return the squared distance from the anchor, weighted by the importances."""
        terms = [
            (self.importance[name] * (weight - self.anchor[name]).square()).sum()
            for name, weight in _shared_weights(network).items()
            if name in self.anchor and self.anchor[name].shape == weight.shape
        ]
        if not terms:
            return None
        factor = self.relative_strength / self.n_stages if self.strength is None else self.strength
        return factor / 2 * torch.stack(terms).sum()

    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        """Add the stage's Fisher information to the importances, and move the anchor."""
        if not (weights := _shared_weights(network)):
            return
        n, random = min(self.samples, shown.n_trials), self.random(stage.number)
        batch = shown.take(random.choice(shown.n_trials, n, replace=False))
        is_published = self.strength is not None
        size = 1 if is_published else math.ceil(n / _PASSES)
        fisher, uncertainty = _fisher(network.eval(), [*weights.values()], batch, size, random)
        divisor = 1.0 if is_published else max(uncertainty, _LEAST_UNCERTAINTY)
        for name, new in zip(weights, fisher, strict=True):
            old = self.importance.get(name)
            is_known = old is not None and old.shape == new.shape
            self.importance[name] = new / divisor + (old if is_known else 0)  # type: ignore[operator]
        self.anchor |= {name: weight.detach().clone() for name, weight in weights.items()}
        self.n_stages += 1


def _shared_weights(network: Network) -> dict[str, Tensor]:
    """Return the weights being trained, without a head that the next task replaces."""
    swapped, named = set(network.swapped_weights()), network.named_parameters()
    return {name: w for name, w in named if w.requires_grad and w not in swapped}


def _fisher(
    network: Network, weights: list[Tensor], batch: Batch, size: int, random: np.random.Generator
) -> tuple[list[Tensor], float]:
    """Return the Fisher information's diagonal and 1 − Σ p², both as means over the batch.

    The first is Σ (√p ∇log p)² over the classes. One backward pass estimates it for `size` trials:
    the terms get random signs and are summed before they are squared, so their cross products are
    zero on average. For one trial at a time, of at most ten classes, it is exact.
    """
    fisher, uncertainty = [torch.zeros_like(weight) for weight in weights], 0.0
    for start in range(0, len(batch), size):
        part = batch.take(slice(start, start + size))
        log_p = network(part.images, part.tasks).log_softmax(1)
        p = log_p.detach().cpu().double().softmax(1)  # 1 − p needs doubles, which MPS lacks
        uncertainty += float((p * (1 - p)).sum()) / len(batch)
        if size == 1 and p.shape[1] <= _MOST_CLASSES:
            signs = np.eye(p.shape[1])[:, None]
        else:
            signs = random.choice([-1.0, 1.0], (1, *p.shape))
        for factors in (p.sqrt() * torch.from_numpy(signs)).float().to(log_p.device):
            grads = torch.autograd.grad(
                (factors * log_p).sum(), weights, retain_graph=True, materialize_grads=True
            )
            for total, grad in zip(fisher, grads, strict=True):
                total.addcmul_(grad, grad, value=1 / len(batch))
    return fisher, uncertainty
