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
    """An activation function that doubles the number of channels."""

    has_modes = False

    def forward(self, x: Tensor) -> Tensor:
        """Return sin(x) and cos(x), joined along the channels."""
        return torch.cat([x.sin(), x.cos()], 1)


class Fourier(Mechanism):
    """Replaces each ReLU by a sine and a cosine side by side."""

    counts = ("activations replaced",)

    def architecture(self) -> dict[str, Any]:
        """Choose `SinCos` as the network's activation function."""
        return {"activation": SinCos}

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Count the activation functions that were replaced."""
        self.count("activations replaced", sum(isinstance(m, SinCos) for m in network.modules()))
