"""Giving a learner's objects the contents that a checkpoint describes."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from seqbench import CannotResume
from seqbench_baselines.state.code import parametrised_class
from seqbench_baselines.state.contents import (
    Entry,
    Name,
    container_attributes,
    is_same,
    read,
    write,
)
from seqbench_baselines.state.generators import restored_generator
from seqbench_baselines.state.graphs import graph_of
from seqbench_baselines.state.hooks import (
    TENSOR_REGISTRATIONS,
    hook_tables,
    make_handle,
    new_hook_key,
    tensor_hook_table,
)
from seqbench_baselines.state.start import Start
from seqbench_baselines.state.storages import memory_view, whole_storage

_BUILDERS: dict[str, Any] = {"slice": slice, "range": range, "complex": complex}
_BUILDERS["bytes"] = bytes.fromhex
# complete when created, so `_fill` skips them
_MADE_WHOLE = {"array", "generator", "handle", "partial"}


class Restoration:
    """Restores a learner's objects from the entries of a `Description`.

    Args:
        start: The objects that the learner began with.
        entries: The description of each new or changed object, by its name.
        weights: The network's state dict, which was stored with the entries.
        device: The device on which the run continues.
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
        self._hook_keys: dict[int, int] = defaultdict(new_hook_key)
        self._addresses = {  # in the process that saved the entries
            entry[kind]: (kind, name)
            for name, entry in entries.items()
            for kind in entry.keys() & {"id", "data_ptr"}
        }

    @torch.no_grad()
    def apply(self) -> None:
        """Restore every object, in place if the run began with it."""
        for name, entry in self._entries.items():
            if "values" in entry or "shares" in entry:
                self._restore_tensor(name, entry)
            elif "array" in entry and isinstance(name, str):
                self._restore_array(self._object(name), entry["array"])
            elif "generator" in entry and isinstance(name, str):
                restored_generator(*entry["generator"], self._object(name), self._device)
        # An object without an entry is as the run began, even if this learner has trained since.
        names = dict.fromkeys([*self._start.contents, *self._entries])
        holders = [name for name in names if not self._entries.get(name, {}).keys() & _MADE_WHOLE]
        # A key or a member of a set may need its attributes before it can be hashed.
        for name in sorted(holders, key=lambda name: isinstance(self._object(name), dict | set)):
            self._fill(name, self._entries.get(name, {}))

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
        if "handle" in entry:
            key, tables = map(self._value, entry["handle"])
            return make_handle(key, [*tables])
        if "partial" in entry:
            function, arguments, keywords = self._value(entry["partial"])
            return partial(function, *arguments, **dict(keywords))
        kind = self._value(entry["class"])
        if "values" in entry or "shares" in entry:
            data = self._tensor_data(name).detach()
            return nn.Parameter(data, False) if kind is nn.Parameter else data
        made = kind.__new__(kind)
        if isinstance(made, deque):
            deque.__init__(made, (), entry["argument"])
        elif isinstance(made, defaultdict):
            made.default_factory = self._value(entry["argument"])
        elif isinstance(made, nn.Module):
            nn.Module.__init__(made)
        return made

    def _value(self, stored: Any) -> Any:
        if type(stored) is int and stored in self._addresses:
            kind, name = self._addresses[stored]
            return id(self._object(name)) if kind == "id" else self._tensor_data(name).data_ptr()
        if type(stored) is not tuple:
            return stored
        match stored:
            case "object", name:
                return self._object(name)
            case "id", name:
                return id(self._object(name))
            case "code", name:
                if (found := self._start.code(name)) is None:
                    raise CannotResume(f"the checkpoint holds {name}, which the agent never names")
                return found
            case "parametrised", base, tensors:
                return parametrised_class(self._value(base), tensors)
            case "method", owner, name:
                return getattr(self._value(owner), name)
            case "hook", number:
                return self._start.hook_keys[number]
            case "new hook", key:
                return self._hook_keys[key]
            case "member", kind, value:
                return self._value(kind)(self._value(value))
            case "items", kind, items:
                kind, values = self._value(kind), [*map(self._value, items)]
                return kind._make(values) if hasattr(kind, "_make") else kind(values)
            case kind, parts:
                return _BUILDERS[kind](*map(self._value, parts))

    def _fill(self, name: Name, entry: Entry) -> None:
        holder = self._object(name)
        if isinstance(name, str):
            kind = self._value(entry["class"]) if "class" in entry else self._start.types[name]
            if type(holder) is not kind:  # as after a parametrisation, or a lazy layer's first pass
                holder.__class__ = kind
        attributes = container_attributes(holder)
        attributes.clear()
        attributes |= {key: self._value(each) for key, each in entry.get("attributes", {}).items()}

        pairs = self._start.contents[name] if isinstance(name, str) else read(holder) or []
        if "items" in entry:
            pairs = [*enumerate(map(self._value, entry["items"]))]
        elif "all" in entry or "changed" in entry:
            kept, stored = ({}, entry["all"]) if "all" in entry else (dict(pairs), entry["changed"])
            pairs = [*(kept | {self._value(k): self._value(v) for k, v in stored}).items()]
        if not is_same(tuple(pairs), tuple(read(holder) or ())):
            write(holder, pairs)

    @staticmethod
    def _restore_array(own: np.ndarray, values: np.ndarray) -> None:
        if own.flags.writeable:
            own[...] = values

    def _restore_tensor(self, name: Name, entry: Entry) -> None:
        tensor, data = self._object(name), self._tensor_data(name)
        if is_lazy(tensor):
            tensor.data = data
            tensor.__class__ = self._value(entry["class"])
        if graph_of(tensor):  # `setup` has computed it again
            return
        if memory_view(tensor) != memory_view(data):
            tensor.data = data
        tensor.requires_grad_(entry.get("requires_grad", False))
        tensor.grad = self._value(entry.get("grad"))
        for table in hook_tables(tensor):
            if not self._start.name_of(id(table)):
                table.clear()
        for registration in entry.keys() & TENSOR_REGISTRATIONS:
            self._new[entry[registration]] = tensor_hook_table(tensor, registration)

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
