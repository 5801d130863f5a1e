"""`shrink-perturb`: at each change of stage, θ ← 0.4 θ + 0.1 θ_fresh (Ash and Adams, 2020)."""

from dataclasses import dataclass

from seqbench import Stage
from seqbench_baselines.finetune import Finetune
from seqbench_baselines.learner import NonNegative


@dataclass(eq=False, kw_only=True)
class ShrinkPerturb(Finetune):
    shrink: NonNegative = 0.4
    perturb: NonNegative = 0.1

    def prepare(self, stage: Stage) -> None:
        if stage.number > 1:
            fresh = self.fresh_network(stage.number).parameters()
            for weight, new in zip(self.network.parameters(), fresh, strict=True):
                weight.mul_(self.shrink).add_(new, alpha=self.perturb)
