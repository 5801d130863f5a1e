"""`ewc`: holds on to the weights that mattered to earlier stages (Kirkpatrick and others, 2017).

This is the online form, with one anchor and summed importances, so its state does not grow.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch, Shown, Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count, NonNegative

_MOST_CLASSES = 10  # with more, the expectation over the answers is sampled


class Ewc(Mechanism):
    strength: NonNegative = 10_000.0
    """λ in the penalty (λ / 2) Σ importance · (θ − anchor)²."""
    samples: Count = 200
    """Trials from which the diagonal of the Fisher information is estimated."""

    counts = ("summed penalty",)
    needs_boundaries = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.anchor: list[Tensor] = []
        self.importance = [torch.zeros_like(weight) for weight in network.weights()]

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        if not self.anchor:
            return None
        held = zip(self.anchor, self.importance, network.weights(), strict=True)
        terms = [(importance * (w - anchor).square()).sum() for anchor, importance, w in held]
        return self.strength / 2 * torch.stack(terms).sum()

    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        n, random = min(self.samples, shown.n_trials), self.random(stage.number)
        batch = shown.take(random.choice(shown.n_trials, n, replace=False))
        weights = network.eval().weights()
        for image, task in zip(batch.images[:, None], batch.tasks[:, None], strict=True):
            # The Fisher information is an expectation over the network's own answers.
            log_p = F.log_softmax(network(image, task)[0], 0)
            answers = dict(enumerate(log_p.detach().double().softmax(0).tolist()))
            if len(answers) > _MOST_CLASSES:
                answers = {int(random.choice(len(answers), p=[*answers.values()])): 1.0}
            for answer, chance in answers.items():
                grads = torch.autograd.grad(
                    log_p[answer], weights, retain_graph=True, materialize_grads=True
                )
                for importance, grad in zip(self.importance, grads, strict=True):
                    importance.addcmul_(grad, grad, value=chance / n)
        self.anchor = [weight.detach().clone() for weight in weights]
