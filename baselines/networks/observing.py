"""Letting the learner see each pass through its network, or through a copy of it.

A torch hook could not do this: it would be copied with the network, and it sees `forward` alone.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from torch import Tensor, nn

ENTRY_POINTS = {"forward", "every_task", "features"}

Observer = Callable[[nn.Module, Tensor, Tensor | None], None]
"""Gets the network, the images, and from `forward` each trial's task."""

observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def observed(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a network's method that also tells the current observer, once for nested calls."""
    is_forward = method.__name__ == "forward"
    # A user's network may standardise its input in place, and the images may be needed again.
    may_change_input = not method.__module__.startswith("seqbench_baselines.")

    @wraps(method)
    def call(network: nn.Module, *given: Any, **named: Any) -> Any:
        tell = observer.get()
        if tell is None or not given:
            return method(network, *given, **named)
        images, *others = given
        tell(network, images, (others[0] if others else named.get("tasks")) if is_forward else None)
        token = observer.set(None)
        try:
            return method(network, images.clone() if may_change_input else images, *others, **named)
        finally:
            observer.reset(token)

    return call
