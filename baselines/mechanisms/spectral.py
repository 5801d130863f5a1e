"""`spectral`: keeps each layer's largest singular value near 1 (Lewandowski and others, 2024).

It adds λ Σ [(σ_max(W)² − 1)² + ‖b‖⁴] to the loss. A convolution counts as a matrix with a row for
each filter.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative


class Spectral(Mechanism):
    """Adds a penalty that keeps the largest singular value of each layer near 1."""

    strength: NonNegative = 1e-4
    """λ, the weight of the penalty."""

    counts = ("summed penalty",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Draw a random starting vector for each matrix's power iteration."""
        self.matrices = network.joined_matrices()
        rows = [len(layers[0].weight) for layers in self.matrices]
        starts = (self.random(n).normal(size=size) for n, size in enumerate(rows))
        self.left = [torch.tensor(u, dtype=torch.float32, device=self.spec.device) for u in starts]

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        """Improve the estimate of each largest singular value, and return the penalty."""
        terms = []
        with torch.autocast(self.spec.device.type, enabled=False):
            for n, layers in enumerate(self.matrices):
                parts = [layer.weight.flatten(1) for layer in layers]
                matrix = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
                with torch.no_grad():  # one power iteration
                    right = F.normalize(self.left[n] @ matrix, dim=0)
                    left = matrix @ right
                    self.left[n] = torch.where(left.any(), F.normalize(left, dim=0), self.left[n])
                terms.append(((self.left[n] @ matrix @ right).square() - 1).square())
                biases = (layer.bias for layer in layers if layer.bias is not None)
                terms += [bias.square().sum().square() for bias in biases]
        return self.strength * torch.stack(terms).sum()
