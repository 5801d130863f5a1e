"""Numbers that describe any network's weights and activity."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from seqbench.adapters.modes import evaluating
from seqbench.adapters.networks import takes_tasks
from seqbench.errors import InputError

DORMANT_BELOW = 0.1

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "prelu", "gelu", "silu", "elu", "mish", "hardswish"}


class _Watch(TorchFunctionMode):
    """Sees activations whether they are modules, functions or methods of a tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = dict.fromkeys(("active", "outputs", "dormant", "dead", "units"), 0)
        self.features: Tensor | None = None  # what goes into the last linear layer
        self._units_are_last = False
        self._in_activation = False

    def enter_activation(self, *_: object) -> None:
        """Stop watching inside a module marked `is_activation`, since only its output counts."""
        self._in_activation = True

    def leave_activation(self, _: nn.Module, __: object, output: Tensor) -> None:
        self._count(output.movedim(1, -1).flatten(0, -2).float())
        self._in_activation = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = function(*args, **kwargs or {})
        if self._in_activation:
            return output
        name = getattr(function, "__name__", "").rstrip("_")
        if function is F.linear:
            self.features, self._units_are_last = args[0], True
        elif name.startswith("conv"):
            self._units_are_last = False
        elif name in _ACTIVATIONS or (name == "hardtanh" and output.min() >= 0):  # as in ReLU6
            by_unit = output if self._units_are_last else output.movedim(1, -1)
            self._count(by_unit.reshape(-1, by_unit.shape[-1]).float())
        return output

    def _count(self, outputs: Tensor) -> None:
        activity, firing = outputs.abs().mean(0), (outputs > 0).sum(0)
        dormant = activity / activity.mean().clamp_min(1e-12) < DORMANT_BELOW
        found: tuple[Any, ...] = (
            firing.sum(),
            outputs.numel(),
            dormant.sum(),
            (firing == 0).sum(),
            len(firing),
        )
        for key, count in zip(self.counts, found, strict=True):
            self.counts[key] += int(count)


def effective_rank(features: Tensor) -> float:
    """Return the exponential of the entropy of the normalised singular values.

    The result is NaN if the features are all zero or not finite.
    """
    if not features.isfinite().all():
        return float("nan")
    values = torch.linalg.svdvals(features.cpu().double())
    return float(torch.special.entr(values / values.sum()).sum().exp())


@torch.no_grad()
def diagnose(network: nn.Module, images: Tensor, tasks: Tensor | None = None) -> dict[str, float]:
    """Return numbers that describe a network's weights and its activity on these images.

    An agent's `diagnostics(images)` may return them. docs/baselines.md defines each number.

    Args:
        network: any module. It runs once in evaluation mode, and is left as it was.
        images: its input, as [N, C, H, W].
        tasks: one for each image, if `forward` takes them. By default task 0.
    """
    if not (isinstance(network, nn.Module) and isinstance(images, Tensor)):
        raise InputError("diagnose takes a torch.nn.Module, and a tensor of images.")
    numbers = {}
    for kind in ("bias", "weight"):
        if tensors := [p for name, p in network.named_parameters() if name.endswith(kind)]:
            numbers[f"{kind}_mean"] = float(torch.cat([p.flatten() for p in tensors]).mean())
            numbers[f"{kind}_norm"] = float(sum(p.norm() for p in tensors))

    if tasks is None:
        tasks = torch.zeros(len(images), dtype=torch.int64, device=images.device)
    with evaluating(network), _Watch() as watch, ExitStack() as hooks:
        for module in network.modules():
            if getattr(module, "is_activation", False):
                hooks.enter_context(module.register_forward_pre_hook(watch.enter_activation))
                hooks.enter_context(module.register_forward_hook(watch.leave_activation))
        network(images.clone(), *([tasks] if takes_tasks(network) else []))
    if (counts := watch.counts)["units"]:
        numbers["active_share"] = counts["active"] / counts["outputs"]
        numbers |= {f"{key}_share": counts[key] / counts["units"] for key in ("dormant", "dead")}
    if watch.features is not None:
        numbers["effective_rank"] = effective_rank(watch.features.flatten(0, -2))
    return numbers
