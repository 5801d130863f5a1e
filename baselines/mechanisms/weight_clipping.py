"""`weight-clipping`: keeps each weight near its initial range (Elsayed and others, 2024).

After each step, the weights and biases of every linear and convolutional layer are clamped to
±κ / √fan-in, where the fan-in is the number of inputs of one unit. Norm layers are left alone.
"""

import math

from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Positive


class WeightClipping(Mechanism):
    """Clips each weight to a multiple of its initial range after every step."""

    kappa: Positive = 2.0
    """κ, which scales the bounds. At 1, they are the range of PyTorch's initial weights."""

    counts = ("weights clipped",)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Clamp the trainable weights and biases to ±κ / √fan-in."""
        for layer in network.matrices():
            bound = self.kappa / math.sqrt(math.prod(layer.weight.shape[1:]))
            for weight in (each for each in layer.parameters() if each.requires_grad):
                self.count("weights clipped", (weight.abs() > bound).count_nonzero())
                weight.clamp_(-bound, bound)
