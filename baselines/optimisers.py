"""The optimisers, and their rate over a stage."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Stage
from seqbench_baselines.networks.fast import dense

_ADAM_KERNELS: dict[type, Any] = {
    torch.optim.Adam: torch._fused_adam_,
    torch.optim.AdamW: torch._fused_adamw_,
}
_ADAM_STATE = ("exp_avg", "exp_avg_sq", "step")
_COUNTING_STATE = ("m", "v", "c1", "c2")
_ONE = torch.ones(())  # a number would be made into a tensor for each count


def make(
    name: str, weights: list[Tensor], lr: float, decay: float, momentum: float, own_counts: bool
) -> Optimizer:
    if name == "sgd":
        # The fused form fails on a weight that gets its first gradient later than the others.
        return torch.optim.SGD(weights, lr, momentum, weight_decay=decay, foreach=True)
    if own_counts:
        return CountingAdam(weights, lr, (momentum, 0.999), decay, decoupled=name == "adamw")
    kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return kind(weights, lr, (momentum, 0.999), weight_decay=decay, fused=True)


def step(optimiser: Optimizer) -> None:
    """`optimiser.step()`, or for an Adam of `make` its update alone, where that does the same.

    The bookkeeping around it takes longer than a small network's update.
    """
    kind, (group, *others), state = type(optimiser), optimiser.param_groups, optimiser.state
    hooks = optimiser._optimizer_step_pre_hooks or optimiser._optimizer_step_post_hooks
    is_hooked = hooks or "step" in vars(optimiser)
    if type(optimiser) is CountingAdam and not is_hooked:
        optimiser.update()
        return
    weights = [weight for weight in group["params"] if weight.grad is not None]
    kernel = _ADAM_KERNELS.get(kind)
    states = [state.get(weight) for weight in weights] if _is_as_made(group) else []
    if not (kernel and states and all(states)) or others or is_hooked:
        optimiser.step()
        return
    means, squares, counts = ([each[key] for each in states if each] for key in _ADAM_STATE)
    torch._foreach_add_(counts, [_ONE] * len(counts) if counts[0].is_cpu else 1)
    kernel(
        *(weights, [weight.grad for weight in weights], means, squares, [], counts),
        **{key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")},
        beta1=group["betas"][0],
        beta2=group["betas"][1],
    )


def _is_as_made(group: dict[str, Any]) -> bool:
    return bool(group.get("fused")) and not (group.get("amsgrad") or group.get("capturable"))


class CountingAdam(Optimizer):
    """Adam with a step count for each weight, so that a replaced unit can start as a new one would.

    A count t is kept as its two corrections 1 − β^t, which are 0 for t = 0 as the moments are.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        weight_decay: float,
        decoupled: bool,
    ) -> None:
        super().__init__(weights, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self._decoupled = decoupled

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        self.update()

    @torch.no_grad()
    def update(self) -> None:
        for group in self.param_groups:
            lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
            is_dense = not decay and all(map(_is_plain, group["params"]))
            for weight in (each for each in group["params"] if each.grad is not None):
                state, grad = self.state[weight], weight.grad
                if not state:
                    state.update({key: torch.zeros_like(weight) for key in _COUNTING_STATE})
                if is_dense and _is_plain(grad):
                    own = (weight.data, grad, *(state[key] for key in _COUNTING_STATE))
                    dense.counting_adam(*[each.numpy() for each in own], (float(lr), beta1, beta2))
                    torch.autograd.graph.increment_version(weight)
                    continue
                if self._decoupled:
                    weight.mul_(1 - lr * decay)
                elif decay:
                    grad = grad.add(weight, alpha=decay)
                m, c1 = state["m"].lerp_(grad, 1 - beta1), state["c1"].mul_(beta1).add_(1 - beta1)
                v = state["v"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
                c2 = state["c2"].mul_(beta2).add_(1 - beta2)
                weight.addcdiv_(m, (v / c2).sqrt_().add_(1e-8).mul_(c1), value=-lr)


def _is_plain(values: Tensor) -> bool:
    is_flat = values.layout == torch.strided and values.ndim in (1, 2) and values.is_contiguous()
    return is_flat and values.is_cpu and values.dtype == torch.float32


@dataclass
class Schedule:
    """The first group's rate is set for each stage. Every group's may decay within the stage."""

    optimiser: Optimizer
    earlier_lr: float
    last_lr: float
    cosine: bool
    restart: bool

    def __post_init__(self) -> None:
        self.peaks = [self.last_lr, *(group["lr"] for group in self.optimiser.param_groups[1:])]
        self.n_trials: int | None = None
        self.trials_done = 0

    def begin_stage(self, stage: Stage) -> None:
        if self.restart:
            self.optimiser.state.clear()
        self.peaks[0] = self.last_lr if stage.is_last else self.earlier_lr
        self.n_trials, self.trials_done = stage.n_trials, 0

    def advance(self, n_trials: int) -> None:
        """Set the rates for a batch. A stage with no end in sight has no decay."""
        done = self.trials_done / self.n_trials if self.cosine and self.n_trials else 0
        for group, peak in zip(self.optimiser.param_groups, self.peaks, strict=False):
            group["lr"] = peak * (1 + math.cos(math.pi * done)) / 2
        self.trials_done += n_trials

    def state_dict(self) -> dict[str, Any]:
        return {
            "peak_lr": self.peaks[0],
            "n_trials": self.n_trials,
            "trials_done": self.trials_done,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.peaks[0], self.n_trials = state["peak_lr"], state["n_trials"]
        self.trials_done = state["trials_done"]
