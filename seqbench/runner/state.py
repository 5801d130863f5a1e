"""An agent's state: whether it has one, how large it is, and a form of it that is safe to load."""

import copy
import pickle
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqbench.errors import InputError

_TAG = "__seqbench__"
_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size)
_MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)
}
_DEFAULTS: dict[str, Any] = {"": None} | {
    kind.__name__: kind for kind in (int, float, list, set, dict, deque)
}


def has_state(agent: Any) -> bool:
    """Return whether an agent, or its class, can save and load its whole state."""
    kind = agent if isinstance(agent, type) else type(agent)
    # A module's inherited `state_dict` leaves out the optimiser, and would resume wrongly.
    if getattr(kind, "state_dict", None) is nn.Module.state_dict:
        return False
    return hasattr(agent, "state_dict") and hasattr(agent, "load_state_dict")


def _modules(agent: Any) -> list[nn.Module]:
    held = (agent, *getattr(agent, "__dict__", {}).values())
    return [each for each in held if isinstance(each, nn.Module)]


def count_parameters(agent: Any) -> int | None:
    """Return the number of parameters in the modules that the agent is or has as attributes."""
    return sum({id(p): p.numel() for m in _modules(agent) for p in m.parameters()}.values()) or None


def network_name(agent: Any) -> str | None:
    """Return the `network_name` of one of the agent's modules, or else the largest one's class."""
    modules = sorted(_modules(agent), key=lambda m: -sum(p.numel() for p in m.parameters()))
    names = (getattr(part, "network_name", None) for m in modules for part in m.modules())
    plain = [type(module).__name__ for module in modules[:1]]
    return next((name for name in (*names, *plain) if isinstance(name, str)), None)


def moved_like(state: Any, model: Any) -> Any:
    """Return the state with each tensor on the device of its counterpart in `model`, if any."""
    if isinstance(state, Tensor) and isinstance(model, Tensor):
        return state.to(model.device)
    if isinstance(state, dict) and isinstance(model, dict):
        state.update({key: moved_like(state[key], model[key]) for key in state.keys() & model})
    elif type(state) in (list, tuple) and type(model) is type(state) and len(model) == len(state):
        return type(state)(map(moved_like, state, model))
    return state


def leaves(state: Any) -> Iterator[Any]:
    """Yield every value in a state that is not itself a container."""
    if isinstance(state, Mapping | list | tuple | deque | set):
        for part in state.values() if isinstance(state, Mapping) else state:
            yield from leaves(part)
    else:
        yield state


def count_bytes(state: Any) -> int:
    """Return the size of a state in bytes."""

    def size(leaf: Any) -> int:
        if isinstance(leaf, Tensor | np.ndarray | np.generic):
            return leaf.nbytes
        return 8 if type(leaf) in (type(None), bool, float) else len(pickle.dumps(leaf))

    return sum(map(size, leaves(state)))


def pack(state: Any, place: str = "state_dict()") -> Any:
    """Return the state in the types that `torch.load(weights_only=True)` accepts."""
    if isinstance(state, Tensor) or type(state) in _PLAIN:
        return state
    if isinstance(state, np.ndarray | np.generic) and state.dtype.kind in "biufc":
        raw = torch.from_numpy(np.frombuffer(state.tobytes(), np.uint8).copy())
        shape = list(state.shape) if isinstance(state, np.ndarray) else None
        return {_TAG: "numpy", "raw": raw, "dtype": state.dtype.str, "shape": shape}
    if type(state) in (deque, set):
        items, most = pack(list(state), place), getattr(state, "maxlen", None)
        return {_TAG: type(state).__name__, "items": items, "most": most}
    if type(state) in (list, tuple):
        return type(state)(pack(part, f"{place}[{i}]") for i, part in enumerate(state))
    if type(state) in (dict, OrderedDict) and all(type(key) in _PLAIN for key in state):
        packed = copy.copy(state)  # keeps the metadata of a module's state
        packed.update({key: pack(part, f"{place}[{key!r}]") for key, part in state.items()})
        return packed
    default = getattr(state, "default_factory", None)
    if type(state) in _MAPPINGS.values() and default in _DEFAULTS.values():
        items = [pack(pair, f"{place}[{pair[0]!r}]") for pair in state.items()]
        return {
            _TAG: type(state).__name__,
            "items": items,
            "default": getattr(default, "__name__", ""),
        }
    raise InputError(
        f"The agent's {place} is a {type(state).__name__} that a checkpoint cannot hold. Use "
        "tensors, arrays, numbers and strings, in lists, tuples and dicts."
    )


def unpack(state: Any) -> Any:
    """Return the state that `pack` was given."""
    if isinstance(state, dict) and state.get(_TAG) == "numpy":
        flat = state["raw"].numpy().view(state["dtype"]) if len(state["raw"]) else []
        array = np.array(flat, state["dtype"])
        return array[0] if state["shape"] is None else array.reshape(state["shape"])
    if isinstance(state, dict) and _TAG in state:
        items = unpack(state["items"])
        if state[_TAG] == "defaultdict":
            return defaultdict(_DEFAULTS[state["default"]], items)
        if state[_TAG] in _MAPPINGS:
            return _MAPPINGS[state[_TAG]](dict(items))
        return set(items) if state[_TAG] == "set" else deque(items, state["most"])
    if isinstance(state, dict):
        state.update({key: unpack(part) for key, part in state.items()})
    return type(state)(map(unpack, state)) if type(state) in (list, tuple) else state
