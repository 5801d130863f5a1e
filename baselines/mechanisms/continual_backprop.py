"""`continual-backprop`: keeps replacing the least useful mature units (Dohare and others, 2024)."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Count, Share


class ContinualBackprop(Mechanism):
    decay: Share = 0.99
    """Of the running utility: a unit's mean absolute output times that of its outgoing weights."""
    rate: Share = 1e-4
    """The share of mature units replaced per step."""
    maturity: Count = 100
    """Steps for which a new unit is safe."""

    counts = ("units replaced",)
    resets_step_counts = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        def zeros(dtype: torch.dtype = torch.float32) -> list[Tensor]:
            return [
                torch.zeros(len(u), dtype=dtype, device=self.spec.device) for u in network.units
            ]

        self.utility, self.mean_output, self.activity = zeros(), zeros(), zeros()
        self.age = zeros(torch.int64)
        self.owed = [0.0 for _ in network.units]  # fractions of a replacement add up

    def see_units(self, layer: int, outputs: Tensor) -> None:
        self.activity[layer] = outputs.abs().mean(0)
        self.mean_output[layer].lerp_(outputs.mean(0), 1 - self.decay)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        for i, units in enumerate(network.units):
            self.utility[i].lerp_(self.activity[i] * units.outgoing_size(), 1 - self.decay)
            self.age[i] += 1
        fresh = None
        for i, units in enumerate(network.units):
            utility, mean_output, age = self.utility[i], self.mean_output[i], self.age[i]
            mature = (age > self.maturity).nonzero()[:, 0]
            due, self.owed[i] = divmod(self.owed[i] + self.rate * len(mature), 1)
            if due:
                correction = 1 - self.decay**age
                chosen = mature[(utility / correction)[mature].argsort(stable=True)[: int(due)]]
                fresh = fresh or self.fresh_network(self.steps)
                units.fold_into_bias(chosen, (mean_output / correction)[chosen])
                units.replace(chosen, fresh.units[i], optimiser)
                utility[chosen], mean_output[chosen], age[chosen] = 0, 0, 0
                self.count("units replaced", len(chosen))
