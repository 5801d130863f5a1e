"""`l2-init`: adds λ‖θ − θ_initial‖² to the loss (Kumar and others, 2023)."""

from dataclasses import dataclass

from torch import Tensor

from seqbench import Batch
from seqbench_baselines.finetune import Finetune
from seqbench_baselines.learner import NonNegative


@dataclass(eq=False, kw_only=True)
class L2Init(Finetune):
    strength: NonNegative = 0.01

    kept = (*Finetune.kept, "initial")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.initial = [weight.detach().clone() for weight in self.network.parameters()]

    def loss(self, batch: Batch) -> Tensor:
        pairs = zip(self.network.parameters(), self.initial, strict=True)
        return super().loss(batch) + self.strength * sum((w - w0).square().sum() for w, w0 in pairs)
