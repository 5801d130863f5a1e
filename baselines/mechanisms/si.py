"""`si`: synaptic intelligence (Zenke, Poole and Ganguli, 2017).

During a stage each weight sums −g · Δθ over the steps, which is its part in lowering the loss. The
gradient g leaves out this method's own penalty. When the stage ends, the weight's importance
becomes Ω ← max(0, Ω + sum / (Δ² + ξ)), where Δ is how far the weight moved in the stage. Later
steps add c Σ Ω (θ − θ*)² to the loss, where θ* are the weights at the end of the last stage.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Shown, Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative, Positive


@dataclass
class _Synapses:
    """What the method knows about one tensor of weights."""

    anchor: Tensor  # θ*, or in the first stage the initial values
    importance: Tensor
    path_sum: Tensor


class Si(Mechanism):
    """Penalises changes to the weights whose movement lowered the loss in earlier stages."""

    strength: NonNegative = 0.1
    """c, the weight of the penalty."""
    damping: Positive = 0.1
    """ξ, which keeps the importance from growing very large if a weight has hardly moved."""

    counts = ("summed penalty",)
    needs_boundaries = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Begin with no importances."""
        self.synapses: dict[Tensor, _Synapses] = {}
        self.this_step: list[tuple[Tensor, Tensor, Tensor]] = []  # weight, its values, its gradient
        self.has_importances = False

    def before_step(self, network: Network) -> None:
        """Note the gradient, and only then add that of the penalty to it."""
        swapped = set(network.swapped_weights())  # an earlier task's head is frozen anyway
        for weight in (each for each in network.weights() if each not in swapped):
            if weight not in self.synapses:
                zeros = torch.zeros_like(weight)
                self.synapses[weight] = _Synapses(weight.clone(), zeros, zeros.clone())
            grad, own = weight.grad, self.synapses[weight]
            if grad is not None:
                self.this_step.append((weight, weight.clone(), grad.clone()))
            if self.has_importances:
                distance = weight - own.anchor
                pull = 2 * self.strength * own.importance * distance
                weight.grad = pull if grad is None else grad.add_(pull)
                self.count("summed penalty", (pull * distance).sum() / 2)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Add each weight's part in lowering the loss to its sum."""
        for weight, before, grad in self.this_step:
            self.synapses[weight].path_sum.addcmul_(grad, before - weight)
        self.this_step = []

    @torch.no_grad()
    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        """Turn the stage's sums into importances, and move the anchor."""
        for weight, own in self.synapses.items():
            own.importance.addcdiv_(own.path_sum, (weight - own.anchor).square() + self.damping)
            own.importance.clamp_(min=0)
            own.anchor.copy_(weight)
            own.path_sum.zero_()
        self.has_importances = True
