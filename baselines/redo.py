"""`redo`: recycles the units that have gone dormant (Sokar and others, 2023)."""

from dataclasses import dataclass

from seqbench import Batch
from seqbench_baselines.finetune import Finetune
from seqbench_baselines.learner import Count, NonNegative
from seqbench_baselines.units import blocks, relative_activity, replace_units, watching_activity


@dataclass(eq=False, kw_only=True)
class Redo(Finetune):
    threshold: NonNegative = 0.1
    """A unit is dormant if its activity on the batch is below this share of its layer's mean."""
    period: Count = 100
    """Steps between two looks."""

    def learn(self, batch: Batch) -> None:
        if (self.steps + 1) % self.period:
            super().learn(batch)
            return
        with watching_activity(self.network) as activities:
            super().learn(batch)
        fresh = blocks(self.fresh_network(self.steps))
        for block, new, activity in zip(blocks(self.network), fresh, activities, strict=True):
            replace_units(block, new, relative_activity(activity) < self.threshold, self.optimiser)
