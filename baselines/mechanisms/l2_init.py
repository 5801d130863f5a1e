"""`l2-init`: adds (λ / 2) Σ (θ − θ_initial)² to the loss (Kumar and others, 2023)."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.fast.by_hand import Pull
from seqbench_baselines.ranges import NonNegative


class L2Init(Mechanism):
    strength: NonNegative = 0.01

    counts = ("summed penalty",)

    def held(self, network: Network) -> list[Tensor]:
        return network.weights(with_norms=False)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.weights = self.held(network)
        self.initial = [weight.detach().clone() for weight in self.weights]

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        pairs = zip(self.weights, self.initial, strict=True)
        distances = [F.mse_loss(weight, initial, reduction="sum") for weight, initial in pairs]
        return self.strength / 2 * torch.stack(distances).sum()

    def _as_pull(self) -> Pull:
        return Pull(self.strength, self.weights, self.initial)
