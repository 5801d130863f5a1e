"""`fire`: at each change of stage, makes each weight matrix nearly orthogonal (the FIRE paper)."""

import math

import torch
from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count


class Fire(Mechanism):
    iterations: Count = 10
    """Newton–Schulz steps."""

    counts = ("matrices renewed",)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        for layer in network.matrices() if stage.number > 1 else ():
            n_out, n_in = layer.weight.shape[:2]
            # A convolution has a matrix for each place of its kernel.
            x = layer.weight.reshape(n_out, n_in, -1).permute(2, 0, 1)
            x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp_min(1e-30)
            for _ in range(self.iterations):
                cubed = x @ (x.mT @ x) if n_out > n_in else (x @ x.mT) @ x
                x = 1.5 * x - 0.5 * cubed
            scale = math.sqrt(n_out / n_in) / len(x)
            layer.weight.copy_(scale * x.permute(1, 2, 0).reshape(layer.weight.shape))
            self.count("matrices renewed")
