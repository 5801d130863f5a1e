"""When a kernel may run, and how torch's own operators take over its backward pass otherwise."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

_FLOAT32 = (torch.float32,)
_PLAIN_TYPES = Tensor, nn.Parameter


class _Probe(torch.autograd.Function):
    """`torch.func` refuses a function without `setup_context`, and so shows that it is at work."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def may_run_forward(*tensors: Tensor, dtypes: Sequence[torch.dtype] = _FLOAT32) -> bool:
    """Return whether these are plain CPU tensors, and torch is not tracing or transforming them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or has_torch_function(tensors):
        return False
    for tensor in tensors:
        is_plain = (
            type(tensor) in _PLAIN_TYPES
            and tensor.is_cpu
            and tensor.dtype in dtypes
            and tensor.layout == torch.strided
            and not tensor.is_nested
            and _has_memory(tensor)
            and forward_ad.unpack_dual(tensor).tangent is None
        )
        if not is_plain:
            return False
    try:
        _Probe.apply()
    except RuntimeError:
        return False
    return True


def may_run_backward(*tensors: Tensor, dtypes: Sequence[torch.dtype] = _FLOAT32) -> bool:
    """Return whether a kernel may compute gradients from these. Its results have no derivatives."""
    return not torch.is_grad_enabled() and may_run_forward(*tensors, dtypes=dtypes)


def _has_memory(tensor: Tensor) -> bool:
    """An empty tensor has none, and neither has a gradient under `is_grads_batched`."""
    try:
        return tensor.numel() > 0 and tensor.data_ptr() != 0
    except RuntimeError:
        return False


def gradients(
    function: Callable[..., Any], inputs: Sequence[Tensor], needed: Sequence[bool], grads: Any
) -> tuple[Tensor | None, ...]:
    """Run `function` on the inputs, and return the needed gradients with None for the others.

    In grad mode, as under `create_graph=True`, the gradients can be differentiated again.
    """
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # With views, no hook of an input runs twice, and no path between two inputs is counted.
        views = [tensor.view_as(tensor) for tensor in inputs]
        outputs = function(*views)
    wanted = [view for view, is_needed in zip(views, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(outputs, wanted, grads, create_graph=create_graph))
    return tuple(next(found) if is_needed else None for is_needed in needed)
