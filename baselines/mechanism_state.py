"""A mechanism's attributes as a state that a checkpoint can hold, with no work by its author."""

import copy
import random
import zlib
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from seqbench import Batch, InputError
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network

_KIND = "__kind__"
_PLAIN = (
    type(None),
    bool,
    int,
    float,
    str,
    Tensor,
    np.ndarray,
    np.generic,
    torch.dtype,
    torch.device,
)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, deque)}


class States:
    """Parts of the learner that a mechanism points to are stored by name, and so stay its parts."""

    def __init__(self, network: Network, optimiser: Optimizer, device: torch.device) -> None:
        self._network, self._device = network, device
        named = (*network.named_modules(), *network.named_parameters(), *network.named_buffers())
        units = {f"/{n}": each for n, each in enumerate(vars(network).get("units", ()))}
        self._parts: dict[str, Any] = dict(named) | units | {"/optimiser": optimiser}
        self._names = {id(part): name for name, part in self._parts.items()}

    def save(self, mechanism: Mechanism, options: dict[str, Any]) -> dict[str, Any]:
        """`options` are its attributes before `setup`, which are no state while unchanged."""
        return {
            name: self._saved(value, f"{type(mechanism).__name__}.{name}")
            for name, value in vars(mechanism).items()
            if name != "_context" and not _is_constant(value, options.get(name, options))
        }

    def load(self, mechanism: Mechanism, state: dict[str, Any]) -> None:
        for name, stored in state.items():
            vars(mechanism)[name] = self._loaded(stored, vars(mechanism).get(name))

    def _saved(self, value: Any, place: str) -> Any:
        def tagged(kind: str, content: Any) -> dict[str, Any]:
            return {_KIND: kind, "content": content}

        if id(value) in self._names:
            return tagged("part", self._names[id(value)])
        if isinstance(value, Tensor) and value.is_cpu and self._device.type != "cpu":
            return tagged("host", value.detach())
        if isinstance(value, _PLAIN):
            return value.detach() if isinstance(value, Tensor) else value
        if isinstance(value, nn.Module | Optimizer):
            return tagged("module", value.state_dict())
        if isinstance(value, np.random.Generator):
            return tagged("numpy", value.bit_generator.state)
        if isinstance(value, torch.Generator):
            return tagged("torch", [value.device.type, value.get_state().numpy()])
        if isinstance(value, random.Random):
            return tagged("random", value.getstate())
        if isinstance(value, Batch):
            return tagged("batch", [value.distinct_images, value.tasks, value.labels, value.ids])
        if isinstance(value, dict):
            return tagged("dict", [self._saved(pair, place) for pair in value.items()])
        if type(value) in _SEQUENCES.values():
            items = [self._saved(each, place) for each in value]
            kind = type(value).__name__
            return tagged(kind, items) | {"most": getattr(value, "maxlen", None)}
        if _is_constant(value, None):
            return tagged("constant", None)
        if hasattr(value, "__dict__"):
            return tagged(
                "object", {k: self._saved(v, f"{place}.{k}") for k, v in vars(value).items()}
            )
        raise InputError(
            f"{place} is a {type(value).__name__}, which a checkpoint cannot hold. Use tensors, "
            "arrays, numbers, modules and generators, in lists, tuples and dicts."
        )

    def _loaded(self, stored: Any, own: Any) -> Any:
        """`own` is what a new mechanism has in that place, if anything."""
        if isinstance(stored, Tensor):
            if isinstance(own, Tensor) and own.requires_grad:  # an optimiser may point to it
                own.data.copy_(stored)
                return own
            return stored.to(own.device if isinstance(own, Tensor) else self._device)
        if not isinstance(stored, dict):
            return stored
        kind, content = stored[_KIND], stored["content"]
        if kind in _SEQUENCES:
            olds = [*own] if type(own) in (list, tuple, deque) and len(own) == len(content) else []
            items = [
                self._loaded(each, olds[n] if olds else None) for n, each in enumerate(content)
            ]
            return deque(items, stored["most"]) if kind == "deque" else _SEQUENCES[kind](items)
        return getattr(self, f"_{kind}")(content, own)

    def _part(self, name: str, own: Any) -> Any:
        return (
            self._network.units[int(name[1:])]
            if name[1:].isdecimal() and name[0] == "/"
            else self._parts[name]
        )

    def _constant(self, _: None, own: Any) -> Any:
        return own

    def _host(self, stored: Tensor, own: Any) -> Tensor:
        """What a run on a GPU kept on the CPU stays there."""
        return self._loaded(stored, own) if isinstance(own, Tensor) else stored

    def _batch(self, parts: list[Tensor], own: Any) -> Batch:
        return Batch(*(part.to(self._device) for part in parts))

    def _dict(self, pairs: list[Any], own: Any) -> Any:
        old = own if isinstance(own, dict) else {}
        made = copy.copy(old)  # of its kind, as for a defaultdict
        made.clear()
        for stored_key, value in (pair["content"] for pair in pairs):
            key = self._loaded(stored_key, None)
            made[key] = self._loaded(value, old.get(key))
        return made

    def _module(self, state: dict[str, Any], own: Any) -> Any:
        if not isinstance(own, nn.Module | Optimizer) or id(own) in self._names:
            alike = (
                m for m in self._network.modules() if _shapes(m.state_dict()) == _shapes(state)
            )
            own = copy.deepcopy(self._made_in_setup(next(alike, None), "module")).eval()
        own.load_state_dict(state)
        return own

    def _object(self, fields: dict[str, Any], own: Any) -> Any:
        known = vars(self._made_in_setup(own, "object"))
        known.update({name: self._loaded(each, known.get(name)) for name, each in fields.items()})
        return own

    def _numpy(self, state: Any, own: Any) -> np.random.Generator:
        made = np.random.Generator(getattr(np.random, state["bit_generator"])())
        made.bit_generator.state = state
        return made

    def _torch(self, content: list[Any], own: Any) -> torch.Generator:
        was_on, state = content
        made = own or torch.Generator("cpu" if was_on == "cpu" else self._device)
        if made.device.type != was_on:  # each kind of device has another algorithm
            return made.manual_seed(zlib.crc32(state))
        return made.set_state(torch.from_numpy(state))

    def _random(self, state: Any, own: Any) -> random.Random:
        made = random.Random()
        made.setstate(state)
        return made

    @staticmethod
    def _made_in_setup(own: Any, what: str) -> Any:
        if own is None:
            raise InputError(
                f"A mechanism keeps an {what} of its own that it made during the run, and that "
                "cannot be restored. Make it in setup()."
            )
        return own


def _shapes(state: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(values, "shape", None) for name, values in state.items()}


def _is_constant(value: Any, option: Any) -> bool:
    is_code = isinstance(value, RemovableHandle | type) or hasattr(value, "__code__")
    is_unchanged = value is option and not isinstance(
        value, list | dict | set | deque | Tensor | nn.Module
    )
    return is_code or (is_unchanged and value is not None)
