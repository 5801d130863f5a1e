"""`l2`: adds (λ / 2) Σ θ² to the loss, on top of the learner's own weight decay."""

import torch
from torch import Tensor

from seqbench import Batch
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.fast.by_hand import Pull
from seqbench_baselines.ranges import NonNegative


class L2(Mechanism):
    strength: NonNegative = 1e-3

    counts = ("summed penalty",)

    def penalty(self, network: Network, batch: Batch) -> Tensor:
        return self.strength / 2 * torch.stack([w.square().sum() for w in network.weights()]).sum()

    def _as_pull(self) -> Pull:
        return Pull(self.strength)
