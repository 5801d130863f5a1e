"""`l2`: adds (λ / 2) Σ θ² to the loss, on top of the learner's own weight decay.

Norm layers are left out, as by Kumar and others (2023).
"""

import torch
from torch import Tensor

from seqbench import Batch
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative


class L2(Mechanism):
    """Adds an L2 penalty that draws the weights towards zero."""

    strength: NonNegative = 1e-3
    """λ, the weight of the penalty."""

    counts = ("summed penalty",)

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        """Return (λ / 2) Σ θ²."""
        squares = [weight.square().sum() for weight in network.weights(with_norms=False)]
        return self.strength / 2 * torch.stack(squares).sum()
