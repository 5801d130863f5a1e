"""When a kernel may run, and how torch's own operators take over its backward pass otherwise."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.overrides import has_torch_function


class _Probe(torch.autograd.Function):
    """`torch.func` refuses a function without `setup_context`, and so shows that it is at work."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def may_run_forward(*tensors: Tensor) -> bool:
    """Return whether these are plain CPU tensors, and torch is not tracing or transforming them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or not _are_plain(tensors):
        return False
    try:
        _Probe.apply()
    except RuntimeError:
        return False
    return all(forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)


def may_run_backward(*tensors: Tensor) -> bool:
    """Return whether a kernel may compute gradients from these. Its results have no derivatives."""
    if torch.is_grad_enabled() or not may_run_forward(*tensors):
        return False
    try:
        for tensor in tensors:
            tensor.data_ptr()
    except RuntimeError:  # with `is_grads_batched`, a gradient has no memory of its own
        return False
    return True


def _are_plain(tensors: Sequence[Tensor]) -> bool:
    for tensor in tensors:
        if type(tensor) not in (Tensor, nn.Parameter):
            return False
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
            return False
    return not has_torch_function(tensors)


def gradients_by_torch(
    function: Callable[..., Any], inputs: Sequence[Tensor], needed: Sequence[bool], grads: Any
) -> tuple[Tensor | None, ...]:
    """Run `function` on the inputs, and return the needed gradients with None for the others.

    In grad mode, as under `create_graph=True`, the gradients can be differentiated again.
    """
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # With views, no hook of an input runs twice, and no path between two inputs is counted.
        views = [tensor.view_as(tensor) for tensor in inputs]
        outputs = function(*views)
    wanted = [view for view, is_needed in zip(views, needed, strict=False) if is_needed]
    found = iter(torch.autograd.grad(outputs, wanted, grads, create_graph=create_graph))
    return tuple(next(found) if is_needed else None for is_needed in needed)
