"""`ewc`: holds on to the weights that mattered to earlier stages (Kirkpatrick and others, 2017).

This is the online form, with one anchor and summed importances, so its state does not grow.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from seqbench import Batch, Shown, Stage
from seqbench_baselines.learner import Count, NonNegative
from seqbench_baselines.sequential import Sequential


@dataclass(eq=False, kw_only=True)
class Ewc(Sequential):
    strength: NonNegative = 10_000.0
    """λ in the penalty (λ / 2) Σ importance · (θ − anchor)². The best of 100, 1e3, 1e4 and 1e5."""
    samples: Count = 200
    """Trials from which the diagonal of the Fisher information is estimated."""

    kept = ("anchor", "importance")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchor: list[Tensor] = []
        self.importance = [torch.zeros_like(weight) for weight in self.network.parameters()]

    def loss(self, batch: Batch) -> Tensor:
        held = zip(self.anchor, self.importance, self.network.parameters(), strict=False)
        penalty = sum((importance * (w - anchor).square()).sum() for anchor, importance, w in held)
        return super().loss(batch) + self.strength / 2 * penalty

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        n = min(self.samples, shown.n_trials)
        batch = shown.take(self.random(stage.number).choice(shown.n_trials, n, replace=False))
        weights = list(self.network.eval().parameters())
        for image, task in zip(batch.images[:, None], batch.tasks[:, None], strict=True):
            # The Fisher information is an expectation over the network's own answers.
            for log_p in F.log_softmax(self.network(image, task)[0], 0):
                grads = torch.autograd.grad(log_p, weights, retain_graph=True)
                for importance, grad in zip(self.importance, grads, strict=True):
                    importance += log_p.detach().exp() * grad.square() / n
        self.anchor = [weight.detach().clone() for weight in weights]
