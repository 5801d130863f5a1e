"""`parseval`: keeps the rows of each hidden matrix orthogonal (Chung and others, 2024).

It adds λ Σ ‖W Wᵀ − s I‖² to the loss, where the sum is over the hidden layers and the norm is
Frobenius's. A convolution counts as a matrix with a row for each filter.
"""

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Batch, InputError
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative, Positive


class Parseval(Mechanism):
    """Adds a penalty that keeps the rows of each hidden matrix orthogonal."""

    strength: NonNegative = 1e-3
    """λ, the weight of the penalty."""
    scale: Positive = 2.0
    """s, the squared length that each row is drawn towards."""

    counts = ("summed penalty",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Find the hidden layers, and refuse a network that trains none."""
        self.layers = network.hidden_matrices()
        if not self.layers:
            raise InputError(
                f"parseval acts on hidden layers, and {network.network_name} trains none. "
                "Choose another network or another method."
            )

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        """Return λ Σ ‖W Wᵀ − s I‖²."""
        terms = []
        with torch.autocast(self.spec.device.type, enabled=False):
            for layer in self.layers:
                matrix = layer.weight.flatten(1)
                identity = torch.eye(len(matrix), device=matrix.device)
                terms.append((matrix @ matrix.T - self.scale * identity).square().sum())
        return self.strength * torch.stack(terms).sum()
