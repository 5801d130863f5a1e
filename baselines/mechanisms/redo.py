"""`redo`: recycles the units that have gone dormant (Sokar and others, 2023)."""

from torch import Tensor
from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count, NonNegative


class Redo(Mechanism):
    threshold: NonNegative = 0.1
    """A unit is dormant if its mean absolute output is at most this share of its layer's mean."""
    period: Count = 100
    """Steps between two looks."""

    counts = ("units replaced",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.activity: dict[int, Tensor] = {}

    def see_units(self, layer: int, outputs: Tensor) -> None:
        if (self.steps + 1) % self.period == 0:
            self.activity[layer] = outputs.abs().mean(0)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        fresh = None
        for layer, activity in sorted(self.activity.items()):
            relative = activity / activity.mean().clamp_min(1e-12)
            chosen = (relative <= self.threshold).nonzero()[:, 0]
            if len(chosen):
                fresh = fresh or self.fresh_network(self.steps)
                network.units[layer].replace(chosen, fresh.units[layer], optimiser)
                self.count("units replaced", len(chosen))
        self.activity = {}
