"""Giving a learner's objects the contents that a checkpoint describes."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqbench import CannotResume
from seqbench_baselines.state.contents import read, write, write_hooks
from seqbench_baselines.state.generators import restored_generator
from seqbench_baselines.state.saving import Entry, Name, is_same, memory_view, whole_storage
from seqbench_baselines.state.start import Start


class Restoration:
    """Restores the entries of a `Description`.

    Args:
        weights: the network's state dict that was stored beside them.
    """

    def __init__(
        self,
        start: Start,
        entries: Mapping[Name, Entry],
        weights: Mapping[str, Any],
        device: torch.device,
    ) -> None:
        self._start, self._entries, self._weights, self._device = start, entries, weights, device
        self._new: dict[Name, Any] = {}
        self._data: dict[Name, Tensor] = {}

    @torch.no_grad()
    def apply(self) -> None:
        for name, entry in self._entries.items():
            if "values" in entry or "shares" in entry:
                self._restore_tensor(name, entry)
            elif "array" in entry and isinstance(name, str):
                self._restore_array(self._object(name), entry["array"])
            elif "generator" in entry and isinstance(name, str):
                restored_generator(*entry["generator"], self._object(name), self._device)
        # An object without an entry is as the run began, even if this learner has trained since.
        for name in dict.fromkeys([*self._start.contents, *self._entries]):
            entry = self._entries.get(name, {})
            if not entry.keys() & {"array", "generator"}:
                self._fill(name, entry)

    @cached_property
    def _classes(self) -> dict[str, type]:
        return self._start.classes()

    def _class(self, name: str) -> Any:
        if name not in self._classes:
            raise CannotResume(f"the checkpoint holds a {name}, a class that the agent never names")
        return self._classes[name]

    def _object(self, name: Name) -> Any:
        if isinstance(name, str):
            if name not in self._start.objects:
                raise CannotResume(f"the checkpoint holds {name}, which the agent no longer has")
            return self._start.objects[name]
        if name not in self._new:
            self._new[name] = self._made(name, self._entries[name])
        return self._new[name]

    def _made(self, name: Name, entry: Entry) -> Any:
        """Return a new object, which is still empty if it can hold others."""
        if "generator" in entry:
            return restored_generator(*entry["generator"], None, self._device)
        if "array" in entry:
            return entry["array"].copy()
        if "values" in entry or "shares" in entry:
            data = self._tensor_data(name).detach()
            return nn.Parameter(data, False) if entry["class"] == "Parameter" else data
        kind = self._class(entry["class"])
        made = kind.__new__(kind)
        if isinstance(made, deque):
            deque.__init__(made, (), entry["argument"])
        elif isinstance(made, defaultdict):
            made.default_factory = self._value(entry["argument"])
        elif isinstance(made, nn.Module):
            nn.Module.__init__(made)
        return made

    def _value(self, stored: Any) -> Any:
        if type(stored) is not tuple:
            return stored
        match stored:
            case "object", name:
                return self._object(name)
            case "id", name:
                return id(self._object(name))
            case "class", name:
                return self._class(name)
            case "method", owner, name:
                return getattr(self._value(owner), name)
            case "items", name, items:
                kind, values = self._class(name), [*map(self._value, items)]
                return kind._make(values) if hasattr(kind, "_make") else kind(values)
            case kind, ends:
                return {"slice": slice, "range": range}[kind](*map(self._value, ends))

    def _fill(self, name: Name, entry: Entry) -> None:
        holder = self._object(name)
        pairs = self._start.contents[name] if isinstance(name, str) else read(holder) or []
        if "hooks" in entry:
            pairs = [*enumerate(map(self._value, entry["hooks"]))]
        elif "items" in entry:
            pairs = [*enumerate(map(self._value, entry["items"]))]
        elif stored := entry.get("all", entry.get("changed")):
            changed = {self._value(key): self._value(value) for key, value in stored}
            pairs = [*(changed if "all" in entry else dict(pairs) | changed).items()]
        elif "all" in entry:
            pairs = []
        if is_same(tuple(pairs), tuple(read(holder) or ())):
            return
        if "hooks" in entry or (not entry and name in self._start.hook_tables):
            write_hooks(holder, [hook for _, hook in pairs])
        else:
            write(holder, pairs)

    @staticmethod
    def _restore_array(own: np.ndarray, values: np.ndarray) -> None:
        if own.flags.writeable:
            own[...] = values

    def _restore_tensor(self, name: Name, entry: Entry) -> None:
        tensor, data = self._object(name), self._tensor_data(name)
        if isinstance(name, str) and tensor.is_leaf and memory_view(tensor) != memory_view(data):
            tensor.data = data
        if "requires_grad" in entry:
            tensor.requires_grad_(entry["requires_grad"])
            tensor.grad = self._value(entry.get("grad"))

    def _tensor_data(self, name: Name) -> Tensor:
        """Return the tensor's values, in the memory that it began with if it has stayed there."""
        if name in self._data:
            return self._data[name]
        entry = self._entries[name]
        values = entry.get("values")
        values = self._weights[values] if isinstance(values, str) else values
        if entry.get("in_place"):
            self._object(name)
            data = self._start.data[str(name)]
            if values is not None:
                target = whole_storage(data) if "view" in entry else data
                if target.shape != values.shape:
                    raise CannotResume(f"{name} has another shape than in the checkpoint")
                target.copy_(values)
        else:
            if values is None:
                data = self._tensor_data(entry["shares"])
            else:
                data = values.to("cpu" if entry.get("on_host") else self._device, copy=True)
            data = data.as_strided(*entry["view"]) if "view" in entry else data
        self._data[name] = data
        return data
