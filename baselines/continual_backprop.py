"""`continual-backprop`: keeps replacing the least useful mature units (Dohare and others, 2024)."""

from dataclasses import dataclass

import torch

from seqbench import Batch
from seqbench_baselines.finetune import Finetune
from seqbench_baselines.learner import Count, Share
from seqbench_baselines.units import blocks, replace_units, watching_activity


@dataclass(eq=False, kw_only=True)
class ContinualBackprop(Finetune):
    decay: Share = 0.99
    """Of the running utility, a unit's activity times the size of its outgoing weights."""
    rate: Share = 1e-4
    """The share of mature units replaced per step."""
    maturity: Count = 100
    """Steps for which a new unit is safe."""

    kept = (*Finetune.kept, "utility", "age", "owed")

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = [block.conv1.out_channels for block in blocks(self.network)]
        self.utility = [torch.zeros(width, device=self.spec.device) for width in widths]
        self.age = [torch.zeros(width, dtype=torch.int64) for width in widths]
        self.owed = [0.0 for _ in widths]  # fractions of a replacement add up

    def learn(self, batch: Batch) -> None:
        with watching_activity(self.network) as activities:
            super().learn(batch)
        for i, block in enumerate(blocks(self.network)):
            utility, age = self.utility[i], self.age[i]
            outgoing = block.conv2.weight.detach().abs().sum((0, 2, 3))
            utility.lerp_(activities[i] * outgoing, 1 - self.decay)
            age += 1
            mature = (age > self.maturity).nonzero()[:, 0]
            due, self.owed[i] = divmod(self.owed[i] + self.rate * len(mature), 1)
            if due:
                unbiased = utility.cpu()[mature] / (1 - self.decay ** age[mature])
                units = mature[unbiased.argsort(stable=True)[: int(due)]]
                replace_units(
                    block, blocks(self.fresh_network(self.steps))[i], units, self.optimiser
                )
                utility[units], age[units] = 0, 0
