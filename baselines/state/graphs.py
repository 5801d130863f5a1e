"""Telling whether gradients can still flow through a tensor that a mechanism has kept."""

from functools import cache
from typing import Any

from torch import Tensor, nn


def graph_of(tensor: Tensor) -> Any:
    """Return the last node of the tensor's autograd graph, or None if it has no graph."""
    try:
        return tensor.grad_fn
    except RuntimeError:  # a view that was taken under `no_grad` of a weight that has since changed
        return None


def passes_gradients(tensor: Tensor) -> bool:
    """Return whether `backward` could go through the tensor, whose graph may have been freed."""
    waiting = [node] if (node := graph_of(tensor)) else []
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        try:
            for name in _saved_values(node.__class__):
                getattr(node, name)
        except RuntimeError:
            return False
        earlier = {each for each, _ in node.next_functions if each} - seen
        seen |= earlier
        waiting += earlier
    return bool(seen)


def computed_weights(module: nn.Module) -> list[Tensor]:
    """Return the weights that pruning, `weight_norm` or `spectral_norm` computes for each pass."""
    return [
        value
        for name, value in vars(module).items()
        if isinstance(value, Tensor) and any(hasattr(module, name + end) for end in ("_orig", "_v"))
    ]


@cache
def _saved_values(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith(("_saved_", "saved_tensors"))]
