"""`upgd`: utility-based perturbed gradient descent (Elsayed and Mahmood, 2024).

A weight's noisy step is scaled by a gate, which is one minus the weight's utility. So useful
weights are protected and the others perturbed. It is an optimiser, in place of the reference
learner's. The defaults are those of the authors' Adam form.
"""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench_baselines import Mechanism
from seqbench_baselines.ranges import NonNegative, Share

_BETAS, _EPSILON = (0.9, 0.999), 1e-5


class Upgd(Mechanism):
    """An optimiser that protects useful weights and perturbs the others."""

    form: Literal["adam", "sgd"] = "adam"
    """The optimiser whose update is multiplied by the gate: `adam` or `sgd`.

    `sgd` is the form in the paper, and needs thousands of steps to learn a task.
    """
    decay: Share = 0.999
    """The decay of the utility, which is a running mean of −gradient · weight."""
    noise: NonNegative = 1e-3
    """The standard deviation of the Gaussian noise that is added to each weight's update."""

    counts = ("summed gate",)
    learner_defaults: ClassVar[dict[str, Any]] = {"weight_decay": 1e-3}

    def make_optimiser(self, weights: list[Tensor], lr: float, decay: float) -> Optimizer:
        """Return the UPGD optimiser."""
        return _Optimiser(weights, {"lr": lr, "weight_decay": decay}, self)


class _Optimiser(Optimizer):
    def __init__(self, weights: list[Tensor], defaults: dict[str, float], owner: Upgd) -> None:
        super().__init__(weights, defaults)
        self._owner = owner

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        options = self._owner
        trained = [(g, w) for g in self.param_groups for w in g["params"] if w.grad is not None]
        if not trained:  # a mechanism has frozen every layer
            return
        for _, weight in trained:
            state = self.state[weight]
            state["count"] = state.get("count", 0) + 1
            _running_mean(state, "utility", -weight.grad * weight, options.decay)
        largest = torch.stack([self.state[w]["utility"].max() for _, w in trained]).max()
        seed = int(options.random(options.steps).integers(2**62))
        generator = torch.Generator(options.spec.device).manual_seed(seed)
        # A weight without utility has a gate of ½. The authors' Adam form doubles the step, so that
        # such a weight moves as under Adam. Their SGD form does not.
        factor = 2 if options.form == "adam" else 1
        for group, weight in trained:
            # As in the authors' code, only the numerator is corrected for the mean's start at 0.
            state = self.state[weight]
            scale = (1 - options.decay ** state["count"]) * largest.clamp_min(1e-30)
            gate = 1 - torch.sigmoid(state["utility"] / scale)
            noise = torch.randn(weight.shape, generator=generator, device=weight.device)
            step = _adam_update(state, weight.grad) if options.form == "adam" else weight.grad
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.addcmul_(step + options.noise * noise, gate, value=-factor * group["lr"])
            options.count("summed gate", gate.mean() / len(trained))


def _running_mean(state: dict[str, Any], key: str, value: Tensor, decay: float) -> Tensor:
    if key not in state:
        state[key] = torch.zeros_like(value)
    return state[key].lerp_(value, 1 - decay)


def _adam_update(state: dict[str, Any], grad: Tensor) -> Tensor:
    mean, mean_square = (
        _running_mean(state, key, value, beta) / (1 - beta ** state["count"])
        for key, value, beta in zip(("m", "v"), (grad, grad.square()), _BETAS, strict=True)
    )
    return mean.div_(mean_square.sqrt_().add_(_EPSILON))
