"""`bias-reset`: adds a constant to the biases before the ReLUs (Zilly and others)."""

from typing import Any, Literal

from torch import nn
from torch.optim import Optimizer

from seqbench import InputError, Stage
from seqbench_baselines import Mechanism, Network


class BiasReset(Mechanism):
    constant: float = 0.3
    """What is added to each bias. Tuning chose the default on both boards of paths."""
    before: Literal["first", "clean", "both"] = "clean"
    """The stages before which it is added; clean is the last. A run of one stage gets it once."""

    counts = ("biases raised",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Those of batch norm, or in a network without it those of its layers of units."""
        layers: list[Any] = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
        layers = layers or [units.norm or units.incoming[0] for units in network.units]
        self.biases = [layer.bias for layer in layers if layer.bias is not None]
        if not self.biases:
            raise InputError(f"{network.network_name} has no biases for bias-reset to raise.")

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        first, clean = stage.number == 1, stage.is_last
        if {"first": first, "clean": clean, "both": first or clean}[self.before]:
            for bias in self.biases:
                bias += self.constant
                self.count("biases raised", len(bias) if self.constant else 0)
