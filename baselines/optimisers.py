"""The optimisers that the learner can be given by name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


def make_optimiser(
    name: str, weights: list[Tensor], lr: float, decay: float, momentum: float, own_counts: bool
) -> Optimizer:
    """Return "sgd", "adam" or "adamw". With `own_counts`, Adam counts each weight's steps."""
    if name == "sgd":
        # The fused form fails on a weight that gets its first gradient later than the others.
        return torch.optim.SGD(weights, lr, momentum, weight_decay=decay, foreach=True)
    if own_counts:
        return CountingAdam(weights, lr, (momentum, 0.999), decay, decoupled=name == "adamw")
    kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return kind(weights, lr, (momentum, 0.999), weight_decay=decay, fused=True)


def match_layouts(optimiser: Optimizer) -> None:
    """Give each weight's gradient and optimiser state the weight's own layout in memory.

    A fused optimiser pairs values by their addresses. It would update the wrong weights after
    `weight.grad = flat.view_as(weight)`, or after `weight.data` has been transposed.
    """
    for group in optimiser.param_groups:
        for weight in group["params"] if group.get("fused") else ():
            if (grad := weight.grad) is None:
                continue
            state, layout = optimiser.state.get(weight, {}), weight.stride()
            others = [grad, *(each for each in state.values() if each.ndim)]
            if any(each.stride() != layout for each in others) or not state:
                _copy_into_layout(weight, state)


def _copy_into_layout(weight: Tensor, state: dict[str, Tensor]) -> None:
    if torch.empty_like(weight).stride() != weight.stride():  # its values have gaps between them
        weight.data = weight.data.clone()

    def laid_out(values: Any) -> Tensor:
        fits = values.stride() == weight.stride()
        return values if fits else torch.empty_like(weight).copy_(values)

    weight.grad = laid_out(weight.grad)
    state.update({key: laid_out(values) for key, values in state.items() if values.ndim})


class CountingAdam(Optimizer):
    """Adam with a step count for each weight, so that a replaced unit can start as a new one would.

    A count t is stored as Adam's two bias corrections 1 − β^t. Like the rest of Adam's state they
    are 0 at t = 0, so setting a weight's state to zero also restarts its count.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        weight_decay: float,
        decoupled: bool,
    ) -> None:
        options = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "eps": 1e-8}
        super().__init__(weights, options | {"decoupled_weight_decay": decoupled})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
            for weight in (each for each in group["params"] if each.grad is not None):
                state, grad = self.state[weight], weight.grad
                if not state:
                    state.update({key: torch.zeros_like(weight) for key in ("m", "v", "c1", "c2")})
                if group["decoupled_weight_decay"]:
                    weight.mul_(1 - lr * decay)
                elif decay:
                    grad = grad.add(weight, alpha=decay)
                m, c1 = state["m"].lerp_(grad, 1 - beta1), state["c1"].mul_(beta1).add_(1 - beta1)
                v = state["v"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
                c2 = state["c2"].mul_(beta2).add_(1 - beta2)
                weight.addcdiv_(m, (v / c2).sqrt_().add_(group["eps"]).mul_(c1), value=-lr)
