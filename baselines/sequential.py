"""`sequential`: the reference network, trained on whatever comes, with one Adam for the run."""

from dataclasses import dataclass

import torch

from seqbench_baselines.learner import Learner, NonNegative, Positive
from seqbench_baselines.network import ReferenceNetwork


@dataclass(eq=False, kw_only=True)
class Sequential(Learner[ReferenceNetwork]):
    lr: Positive | None = None
    """By default 1e-3 at Small size and 5e-4 at Paper size."""
    weight_decay: NonNegative = 1e-4

    def make_network(self) -> ReferenceNetwork:
        return ReferenceNetwork(self.spec)

    def make_optimiser(self) -> torch.optim.Optimizer:
        lr = self.lr or {"small": 1e-3, "paper": 5e-4}[self.spec.size]
        parameters = self.network.parameters()
        return torch.optim.Adam(parameters, lr, weight_decay=self.weight_decay, fused=True)
