"""`shrink-perturb`: at each change of stage, θ ← shrink · θ + perturb · θ_fresh.

That is the rule of Ash and Adams (2020), where θ_fresh is a new random initialisation. With
`step_shrink` or `step_noise`, the method instead acts after every step, and need not know when the
task changes (Dohare and others, 2024). On a stream that does not announce its changes, it always
acts after every step.
"""

import torch
from torch import nn
from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative, Share

_PUBLISHED = 0.4, 0.1  # shrink and perturb, for a few long stages
_SHORT_TASKS = 0.97, 0.03  # with the published values, each task of `Novel` starts from scratch
_UNANNOUNCED = 1e-4, 1e-3  # the shrink and the noise of a step, if neither is given


class ShrinkPerturb(Mechanism):
    """Shrinks the weights towards zero and adds random noise to them."""

    shrink: NonNegative | None = None
    """The factor on each weight when a stage begins. By default 0.4, or 0.97 on `Novel`."""
    perturb: NonNegative | None = None
    """The factor on the new random weight that is added. By default 0.1, or 0.03 on `Novel`."""
    step_shrink: Share | None = None
    """The fraction by which every step shrinks each weight."""
    step_noise: NonNegative | None = None
    """The standard deviation of the Gaussian noise that every step adds."""

    counts = ("times applied",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Choose the defaults that suit the network and the scenario."""
        shrink, perturb = _SHORT_TASKS if network.swapped_weights() else _PUBLISHED
        self.kept = shrink if self.shrink is None else self.shrink
        self.added = perturb if self.perturb is None else self.perturb
        if not (self.spec.announced or self.is_per_step):
            self.step_shrink, self.step_noise = _UNANNOUNCED

    @property
    def is_per_step(self) -> bool:
        """Whether the method acts after every step, rather than at each change of stage."""
        return (self.step_shrink, self.step_noise) != (None, None)

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Shrink and perturb the weights, and reset batch norm's statistics and the optimiser."""
        if stage.number > 1 and not self.is_per_step:
            for weight, new in network.paired_weights(self.fresh_network(stage.number)):
                weight.mul_(self.kept).add_(new, alpha=self.added)
            for module in network.modules():
                # A layer in evaluation mode would never learn its statistics again.
                if module.training and isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    module.reset_running_stats()
            optimiser.state.clear()  # the authors make a new optimiser
            self.count("times applied")

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Shrink the weights and add Gaussian noise, if the method acts after every step."""
        if self.is_per_step:
            seed = int(self.random(0, self.steps).integers(2**62))
            generator = torch.Generator(self.spec.device).manual_seed(seed)
            for weight in network.weights():
                noise = torch.randn(weight.shape, generator=generator, device=weight.device)
                weight.mul_(1 - (self.step_shrink or 0)).add_(noise, alpha=self.step_noise or 0)
            self.count("times applied")
