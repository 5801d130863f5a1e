"""`fourier`: deep Fourier features (Lewandowski, Schuurmans and Machado, 2025).

Each ReLU becomes sin(x) and cos(x) side by side. Wherever one of the two is flat the other is
nearly linear, so no unit can stop learning. The layers are narrowed so that the network has no more
parameters than before. Its authors combine it with a regulariser, as in `fourier+l2`.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from seqbench_baselines import Mechanism, Network


class SinCos(nn.Module):
    has_modes = False

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.sin(), x.cos()], 1)


class Fourier(Mechanism):
    counts = ("activations replaced",)

    def architecture(self) -> dict[str, Any]:
        return {"activation": SinCos}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.count("activations replaced", sum(isinstance(m, SinCos) for m in network.modules()))
