"""Choosing the learner's optimiser, and keeping it in step with what mechanisms do."""

import copy
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import InputError, Reference
from seqbench_baselines.mechanism import Mechanism

_CAN_BE_FUSED = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad)
_FUSED_STATE = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "sum")


def choose_optimiser(
    mechanisms: Sequence[Mechanism],
    weights: list[Tensor],
    settings: Reference,
    momentum: float | None,
    is_named: bool,
) -> Optimizer:
    """Return the optimiser that a mechanism brings, or else the one that the settings name.

    Args:
        mechanisms: the learner's mechanisms, of which one may bring an optimiser.
        weights: the parameters to train.
        settings: the optimiser's name, its learning rate and its weight decay.
        momentum: SGD's momentum or Adam's β1, or None if the user has not set it.
        is_named: whether the user has named an optimiser.
    """
    if not weights:
        raise InputError("The network has no parameter to train. Unfreeze its head at least.")
    rates = settings.lr, settings.weight_decay
    offers = {
        type(each).__name__: made
        for each in mechanisms
        if (made := each.make_optimiser(list(weights), *rates)) is not None
    }
    if len(offers) > 1:
        raise InputError(f"{' and '.join(offers)} both bring an optimiser. Keep one.")
    for name, made in offers.items():
        if is_named or momentum is not None:
            raise InputError(f"{name} is an optimiser itself. Drop optimiser and momentum.")
        _require_plain_step(name, made)
        return made
    own_counts = any(each.resets_step_counts for each in mechanisms)
    if momentum is None:
        momentum = settings.sgd_momentum if settings.optimiser == "sgd" else 0.9
    return make_optimiser(settings.optimiser, weights, *rates, momentum, own_counts)


def _require_plain_step(mechanism: str, optimiser: Any) -> None:
    try:
        inspect.signature(optimiser.step).bind()
    except (AttributeError, TypeError):
        raise InputError(
            f"{mechanism}.make_optimiser returned a {type(optimiser).__name__}, which has no "
            "step() that works without a closure. Return a torch optimiser, and make any further "
            "passes in compute_gradient."
        ) from None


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


def _with_wrapped(optimiser: Optimizer) -> list[Optimizer]:
    """Return the optimiser and those that it wraps, as Lookahead does."""
    return [optimiser, *(each for each in vars(optimiser).values() if isinstance(each, Optimizer))]


class InitialState:
    """An optimiser's state before its first step, which is empty in most optimisers."""

    def __init__(self, optimiser: Optimizer) -> None:
        self._states = [
            (each, {weight: copy.deepcopy(state) for weight, state in each.state.items()})
            for each in _with_wrapped(optimiser)
        ]

    def restore(self, weights: Iterable[Tensor] | None = None) -> None:
        """Give these weights, or all, their initial state back."""
        for optimiser, initial in self._states:
            for weight in [*optimiser.state] if weights is None else weights:
                optimiser.state.pop(weight, None)
                if weight in initial:
                    optimiser.state[weight] = copy.deepcopy(initial[weight])


def keep_layouts_matched(optimiser: Optimizer) -> None:
    """Before each step, give the gradients and the state of each weight its layout in memory.

    A fused optimiser pairs values by their addresses. It would update the wrong weights after
    `weight.grad = flat.view_as(weight)`, or after `weight.data` has been transposed. This is a
    hook, since a mechanism may also take a step itself.
    """
    for each in _with_wrapped(optimiser):
        if isinstance(each, _CAN_BE_FUSED) and any(g.get("fused") for g in each.param_groups):
            each.register_step_pre_hook(_match_layouts)


def _match_layouts(optimiser: Optimizer, *_: object) -> None:
    for group in optimiser.param_groups:
        for weight in group["params"] if group.get("fused") else ():
            if weight.grad is None:
                continue
            state, layout = optimiser.state.get(weight, {}), (weight.shape, weight.stride())
            others = [weight.grad, *(state[key] for key in _FUSED_STATE if key in state)]
            if any((each.shape, each.stride()) != layout for each in others) or not state:
                _copy_into_layout(weight, state)


def _copy_into_layout(weight: Tensor, state: dict[str, Tensor]) -> None:
    if torch.empty_like(weight).stride() != weight.stride():  # its values have gaps between them
        weight.data = weight.data.clone()

    def laid_out(values: Any) -> Tensor:
        if values.shape != weight.shape:
            raise InputError(
                f"A weight now has the shape {list(weight.shape)}, and the optimiser's state for "
                f"it still has {list(values.shape)}. Call optimiser.state.pop(weight) when you "
                "resize a weight."
            )
        fits = values.stride() == weight.stride()
        return values if fits else torch.empty_like(weight).copy_(values)

    weight.grad = laid_out(weight.grad)
    state.update({key: laid_out(state[key]) for key in _FUSED_STATE if key in state})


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
        """Update every weight that has a gradient."""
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
