"""`l2-init`: adds (λ / 2) Σ (θ − θ_initial)² to the loss (Kumar and others, 2023)."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative


class L2Init(Mechanism):
    """Adds an L2 penalty that draws the weights towards their initial values."""

    strength: NonNegative = 0.01
    """λ, the weight of the penalty."""

    counts = ("summed penalty",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Store the initial weights, except those of norm layers."""
        self.weights = network.weights(with_norms=False)
        self.initial = [weight.detach().clone() for weight in self.weights]

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        """Return (λ / 2) Σ (θ − θ_initial)²."""
        pairs = zip(self.weights, self.initial, strict=True)
        distances = [F.mse_loss(weight, initial, reduction="sum") for weight, initial in pairs]
        return self.strength / 2 * torch.stack(distances).sum()
