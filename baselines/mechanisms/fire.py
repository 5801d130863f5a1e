"""`fire`: at each change of stage, makes each weight matrix nearly orthogonal (the FIRE paper)."""

import math

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network, Unsuited
from seqbench_baselines.ranges import Count


class Fire(Mechanism):
    """Replaces each weight matrix by a nearly orthogonal one when a new stage begins."""

    iterations: Count = 10
    """The number of Newton–Schulz iterations."""

    counts = ("matrices renewed",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Refuse a network that is meant for streams of short tasks."""
        if network.swapped_weights() and self.spec.n_tasks > 1:
            raise Unsuited(
                f"fire is meant for a few long stages, and {network.network_name} is for streams "
                "of short tasks, where fire would make every task start almost from scratch. Use "
                "parseval, which keeps the matrices orthogonal throughout."
            )

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Orthogonalise the matrices and clear the optimiser's state, except in the first stage."""
        if stage.number == 1:
            return
        for layers in network.joined_matrices():
            weights = [layer.weight for layer in layers]
            renewed = self._orthogonalised(torch.cat(weights, 1))
            parts = renewed.split([weight.shape[1] for weight in weights], 1)
            for weight, part in zip(weights, parts, strict=True):
                weight.copy_(part)
            self.count("matrices renewed")
        optimiser.state.clear()  # the authors make a new optimiser

    def _orthogonalised(self, weight: Tensor) -> Tensor:
        n_out, n_in = weight.shape[:2]
        # A convolution has one matrix for each position in its kernel.
        x = weight.reshape(n_out, n_in, -1).permute(2, 0, 1)
        x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp_min(1e-30)
        for _ in range(self.iterations):
            cubed = x @ (x.mT @ x) if n_out > n_in else (x @ x.mT) @ x
            x = 1.5 * x - 0.5 * cubed
        scale = math.sqrt(n_out / n_in) / len(x)
        return scale * x.permute(1, 2, 0).reshape(weight.shape)
