"""`shrink-perturb`: at each change of stage, θ ← 0.4 θ + 0.1 θ_fresh (Ash and Adams, 2020).

With `step_shrink` or `step_noise` it acts after every step instead, and needs no boundary (Dohare
and others, 2024). On an unannounced stream it always does.
"""

import torch
from torch import nn
from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative, Share

_UNANNOUNCED = 1e-4, 1e-3  # the shrink and the noise of a step, if neither is given


class ShrinkPerturb(Mechanism):
    shrink: NonNegative = 0.4
    perturb: NonNegative = 0.1
    step_shrink: Share | None = None
    """The share that every step takes off each weight."""
    step_noise: NonNegative | None = None
    """The standard deviation of the Gaussian noise that every step adds."""

    counts = ("times applied",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        if not (self.spec.announced or self.is_per_step):
            self.step_shrink, self.step_noise = _UNANNOUNCED

    @property
    def is_per_step(self) -> bool:
        return (self.step_shrink, self.step_noise) != (None, None)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        if stage.number > 1 and not self.is_per_step:
            for weight, new in network.paired_weights(self.fresh_network(stage.number)):
                weight.mul_(self.shrink).add_(new, alpha=self.perturb)
            for module in network.modules():
                # A layer in evaluation mode would never learn its statistics again.
                if module.training and isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    module.reset_running_stats()
            optimiser.state.clear()  # the authors make a new optimiser
            self.count("times applied")

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        if self.is_per_step:
            seed = int(self.random(0, self.steps).integers(2**62))
            generator = torch.Generator(self.spec.device).manual_seed(seed)
            for weight in network.weights():
                noise = torch.randn(weight.shape, generator=generator, device=weight.device)
                weight.mul_(1 - (self.step_shrink or 0)).add_(noise, alpha=self.step_noise or 0)
            self.count("times applied")
