"""`bias-reset`: adds a constant to every batch-norm bias (Zilly and others)."""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from seqbench import Stage
from seqbench_baselines.finetune import Finetune


@dataclass(eq=False, kw_only=True)
class BiasReset(Finetune):
    constant: float = 0.1
    before: Literal["first", "clean", "both"] = "clean"
    """The stages before which it is added. A run of one stage gets it once."""

    def prepare(self, stage: Stage) -> None:
        first, clean = stage.number == 1, stage.is_last
        if {"first": first, "clean": clean, "both": first or clean}[self.before]:
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.bias.add_(self.constant)
