"""`upgd`: utility-based perturbed gradient descent (Elsayed and Mahmood, 2024).

A weight's noisy gradient step is scaled by one minus its utility, so useful weights are protected
and the others perturbed. It is an optimiser, in place of the reference learner's.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench_baselines import Mechanism
from seqbench_baselines.ranges import NonNegative, Share


class Upgd(Mechanism):
    decay: Share = 0.9999
    """Of the running mean of −gradient · weight."""
    noise: NonNegative = 0.1

    counts = ("summed gate",)
    learner_defaults: ClassVar[dict[str, Any]] = {"lr": 0.01, "weight_decay": 0.01}

    def make_optimiser(self, weights: list[Tensor], lr: float, decay: float) -> Optimizer:
        return _Optimiser(weights, {"lr": lr, "weight_decay": decay}, self)


class _Optimiser(Optimizer):
    def __init__(self, weights: list[Tensor], defaults: dict[str, float], owner: Upgd) -> None:
        super().__init__(weights, defaults)
        self._owner = owner

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        own = self._owner
        live = [(g, w) for g in self.param_groups for w in g["params"] if w.grad is not None]
        for _, weight in live:
            state = self.state[weight]
            state["count"] = state.get("count", 0) + 1
            utility = state.setdefault("utility", torch.zeros_like(weight))
            utility.lerp_(-weight.grad * weight, 1 - own.decay)
        largest = torch.stack([self.state[w]["utility"].max() for _, w in live]).max()
        seed = int(own.random(own.steps).integers(2**62))
        generator = torch.Generator(own.spec.device).manual_seed(seed)
        for group, weight in live:
            # As in the authors' code, only the numerator is corrected for the mean's start at 0.
            state = self.state[weight]
            scale = (1 - own.decay ** state["count"]) * largest.clamp_min(1e-30)
            gate = 1 - torch.sigmoid(state["utility"] / scale)
            noise = torch.randn(weight.shape, generator=generator, device=weight.device)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.addcmul_(weight.grad + own.noise * noise, gate, value=-2 * group["lr"])
            own.count("summed gate", gate.mean() / len(live))
