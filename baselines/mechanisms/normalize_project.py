"""`normalize-project`: layer norm, with weights of a fixed norm (Lyle and others, 2024).

Layer norm comes before each activation that has no batch norm, so the size of a hidden matrix
hardly changes what the network computes. But as the matrix grows, a step turns it less, as if the
learning rate fell. So after each step every hidden matrix W is rescaled to its initial norm:
W ← W ‖W₀‖ / ‖W‖.
"""

from typing import Any

from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network


class NormalizeProject(Mechanism):
    """Adds layer norm, and keeps each hidden matrix at its initial norm."""

    counts = ("matrices rescaled",)

    def architecture(self) -> dict[str, Any]:
        """Ask for layer norm wherever the network has no normalisation."""
        return {"ensure_norms": True}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Store the initial norm of each hidden matrix."""
        # No norm follows the head, so rescaling it would change the answers. It may also be zero.
        layers = network.hidden_matrices()
        self.weights = [each for layer in layers for each in layer.parameters() if each.ndim > 1]
        self.norms = [weight.detach().norm() for weight in self.weights]

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Rescale each trainable hidden matrix to its initial norm."""
        for weight, initial in zip(self.weights, self.norms, strict=True):
            if weight.requires_grad:
                weight.mul_(initial / weight.norm().clamp(min=1e-30))
                self.count("matrices rescaled")
