"""`bias-reset`: adds a constant to the biases before the ReLUs (Zilly and others)."""

from typing import Any, Literal

from torch import nn
from torch.optim import Optimizer

from seqbench import InputError, Stage
from seqbench_baselines import Mechanism, Network


class BiasReset(Mechanism):
    """Raises the biases before a stage, so that inactive ReLU units can become active again."""

    constant: float = 0.3
    """The number added to each bias.

    Tuning chose the default on both `Path-Blur-CIFAR10-Small-v1` and `Path-Blur-Textures-Small-v1`.
    """
    before: Literal["first", "clean", "both"] = "clean"
    """When the constant is added: before the `first` stage, the last (`clean`) one, or `both`.

    A run with a single stage gets the constant once.
    """

    counts = ("biases raised",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Find the biases of batch norm or, if the network has none, those of its hidden layers."""
        layers: list[Any] = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
        layers = layers or [units.norm or units.incoming[0] for units in network.units]
        self.biases = [layer.bias for layer in layers if layer.bias is not None]
        if not self.biases:
            raise InputError(f"{network.network_name} has no biases for bias-reset to raise.")

    def begin_stage(self, network: Network, optimiser: Optimizer, stage: Stage) -> None:
        """Add the constant to the biases if this is one of the chosen stages."""
        first, clean = stage.number == 1, stage.is_last
        if {"first": first, "clean": clean, "both": first or clean}[self.before]:
            for bias in self.biases:
                bias += self.constant
                self.count("biases raised", len(bias) if self.constant else 0)
