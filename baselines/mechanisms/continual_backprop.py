"""`continual-backprop`: keeps replacing the least useful mature units (Dohare and others, 2024)."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network, Units
from seqbench_baselines.ranges import Count, Share


class ContinualBackprop(Mechanism):
    """Replaces a small share of the units in every step, choosing those of least utility."""

    decay: Share = 0.99
    """The decay of the running means of a unit's utility and of its activation."""
    rate: Share = 1e-4
    """The share of a layer's mature units that is replaced in each step."""
    maturity: Count = 100
    """The number of steps for which a new unit cannot be replaced."""
    utility_type: Literal["adaptable_contribution"] | None = None
    """With `adaptable_contribution`, the utility is that of Kumar and others (2023).

    It subtracts the activation's running mean before taking the absolute value, and is divided by
    the unit's mean absolute incoming weight.
    """
    init: Literal["kaiming"] | None = None
    """With `kaiming`, new weights are uniform within ±√(6 / fan-in), as in Kumar and others.

    By default they are drawn in the same way as the network's initial weights.
    """

    counts = ("units replaced",)
    resets_step_counts = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Start each unit's utility, mean output and age at zero."""

        def zeros(dtype: torch.dtype = torch.float32) -> list[Tensor]:
            return [
                torch.zeros(len(u), dtype=dtype, device=self.spec.device) for u in network.units
            ]

        self.utility, self.mean_output, self.activity = zeros(), zeros(), zeros()
        self.age = zeros(torch.int64)
        self.owed = [0.0 for _ in network.units]  # fractions of a replacement add up

    def see_units(self, layer: int, outputs: Tensor) -> None:
        """Update the running mean of each unit's output, and note how active the unit is."""
        mean = self.mean_output[layer].lerp_(outputs.mean(0), 1 - self.decay)
        if self.utility_type:
            outputs = outputs - mean / (1 - self.decay ** (self.age[layer] + 1))
        self.activity[layer] = outputs.abs().mean(0)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Update the utilities, and replace the least useful mature units when some are due."""
        for i, units in enumerate(network.units):
            contribution = self.activity[i] * units.outgoing_size()
            if self.utility_type:
                contribution /= units.incoming_weights().abs().mean(1).clamp_min(1e-12)
            self.utility[i].lerp_(contribution, 1 - self.decay)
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
                if self.init:
                    _draw_within_kaiming_bounds(fresh.units[i], self.random(self.steps, i))
                units.replace(chosen, fresh.units[i], optimiser)
                utility[chosen], mean_output[chosen], age[chosen] = 0, 0, 0
                self.count("units replaced", len(chosen))


def _draw_within_kaiming_bounds(units: Units, random: np.random.Generator) -> None:
    bound = math.sqrt(6 / units.incoming_weights().shape[1])
    for layer in units.incoming:
        layer.weight.copy_(torch.from_numpy(random.uniform(-bound, bound, layer.weight.shape)))
