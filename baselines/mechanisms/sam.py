"""`sam`: sharpness-aware minimisation (Foret and others, 2021).

The optimiser gets the gradient at θ + ρ g / ‖g‖, where g is the gradient at θ itself. That point is
about the worst within a distance ρ, so training seeks weights whose neighbours also do well. Each
step takes two forward and two backward passes.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seqbench import Batch
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import Positive


class Sam(Mechanism):
    """Takes the gradient at nearby weights with a higher loss, so as to prefer flat minima."""

    radius: Positive = 0.05
    """ρ, the distance from the weights at which the gradient is taken."""

    counts = ("second passes",)

    @torch.no_grad()
    def compute_gradient(
        self, network: Network, batch: Batch, backward: Callable[[Batch], Tensor]
    ) -> None:
        """Move the weights by ρ along the gradient, take the gradient there, and move back."""
        # another method may have added gradients already
        earlier = {weight: weight.grad for weight in network.weights()}
        for weight in earlier:
            weight.grad = None
        backward(batch)
        grads = {weight: weight.grad for weight in earlier if weight.grad is not None}
        for weight, grad in earlier.items():
            weight.grad = grad
        if not grads:
            return  # another method has frozen every layer

        # The second pass must leave no trace in the weights or in batch norm's statistics.
        norms = (m for m in network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d))
        statistics = [each for norm in norms for each in norm.buffers()]
        before = {each: each.clone() for each in (*grads, *statistics)}
        length = torch.stack([grad.norm() for grad in grads.values()]).norm().clamp(min=1e-12)
        for weight, grad in grads.items():
            weight.addcdiv_(grad, length, value=self.radius)
        backward(batch)
        for each, values in before.items():
            each.copy_(values)
        self.count("second passes")
