"""Describing what a learner holds now, as changes to the objects that its run began with.

The description has an entry for each object that is new or has changed. In an entry, a value that
is not a plain number or string is a tuple whose first item says what it is, such as
`("object", "network.head")`.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqbench_baselines.state.contents import (
    GENERATORS,
    PLAIN,
    Pairs,
    is_constant,
    is_hook_table,
    read,
)
from seqbench_baselines.state.generators import generator_state
from seqbench_baselines.state.start import Start, hook_tables

Entry = dict[str, Any]
Name = str | int  # an object that was made during the run has a number


class Description:
    """Describes every object that can be reached from the roots of `start`.

    Args:
        weights: the network's state dict, which is stored beside the description.

    Attributes:
        entries: by the object's name.
        obstacle: why a resumed run could differ from an unbroken one, if it could.
    """

    def __init__(self, start: Start, weights: Mapping[str, Any], device: torch.device) -> None:
        self._start, self._device = start, device
        self._weight_keys = {
            memory_view(v): key for key, v in weights.items() if isinstance(v, Tensor)
        }
        self.entries: dict[Name, Entry] = {}
        self.obstacle: str | None = None
        self._names: dict[int, tuple[Name, Any]] = {}
        self._owners: dict[tuple[int, torch.dtype], Name] = {}  # the first tensor on each storage
        self._spans: list[tuple[int, int, bool, str]] = []  # of memory: start, end, in place, where
        self._waiting: deque[tuple[Name, Any, str]] = deque()
        for name, root in start.roots.items():
            self._value(root, name.split(":")[-1])
        while self._waiting:
            name, value, place = self._waiting.popleft()
            if entry := self._entry(name, value, place):
                self.entries[name] = entry
        self._require_separate_memory()

    @cached_property
    def _classes(self) -> dict[str, type]:
        return self._start.classes()

    def _cannot(self, place: str, reason: str) -> None:
        self.obstacle = self.obstacle or f"{place} {reason}"

    def _value(self, value: Any, place: str) -> Any:
        if type(value) is int and (name := self._start.name_of(value)):
            return "id", name  # as in a dict whose keys are `id(weight)`
        if type(value) in PLAIN or (isinstance(value, np.generic) and value.dtype.kind in "biufc"):
            return value
        if isinstance(value, MethodType) and getattr(value.__self__, value.__name__, None) == value:
            return "method", self._value(value.__self__, place), value.__name__
        if isinstance(value, tuple | frozenset):
            return "items", self._class(type(value), place), [self._value(v, place) for v in value]
        if isinstance(value, slice | range):
            ends = [self._value(each, place) for each in (value.start, value.stop, value.step)]
            return type(value).__name__, ends
        if isinstance(value, type) and not self._start.name_of(id(value)):
            return "class", self._class(value, place)
        if id(value) not in self._names:
            known = self._start.name_of(id(value))
            self._names[id(value)] = known or len(self._names), value
            self._waiting.append((self._names[id(value)][0], value, place))
        return "object", self._names[id(value)][0]

    def _class(self, kind: type, place: str) -> str:
        is_common = kind in (tuple, list, dict, set, OrderedDict)
        if not is_common and self._classes.get(kind.__qualname__) is not kind:
            self._cannot(place, f"is a {kind.__name__} that was made after setup()")
        return kind.__qualname__

    def _entry(self, name: Name, value: Any, place: str) -> Entry | None:
        is_new = isinstance(name, int)
        if isinstance(value, GENERATORS):
            return {"generator": generator_state(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            self._note_span(*_bounds(value), not is_new, place)
            return {"array": value}
        if is_new and (is_constant(value) or isinstance(value, FunctionType | partial)):
            self._cannot(place, f"holds a {type(value).__name__} that was made after setup()")
            return None
        if is_constant(value):
            return None
        if (pairs := read(value)) is None:
            self._cannot(place, f"is a {type(value).__name__}, whose state cannot be saved")
            return None
        if isinstance(value, Tensor):
            entry = self._tensor(name, value, place)
        else:
            entry = self._new_object(value, place) if is_new else {}
        if is_new and isinstance(value, nn.Module):  # every new module has these empty tables
            pairs = [(k, v) for k, v in pairs if not (type(v) is OrderedDict and "hook" in k) or v]
        if not is_new and type(value) is not self._start.types[str(name)]:
            self._cannot(place, "was given another class after setup(), as by a parametrisation")
        first = None if is_new else self._start.contents[str(name)]
        return entry | self._contents(value, pairs, first, place)

    def _new_object(self, value: Any, place: str) -> Entry:
        entry: Entry = {"class": self._class(type(value), place)}
        if isinstance(value, deque):
            entry["argument"] = value.maxlen
        if isinstance(value, defaultdict):
            entry["argument"] = self._value(value.default_factory, place)
        return entry

    def _contents(self, holder: Any, pairs: Pairs, first: Pairs | None, place: str) -> Entry:
        """Describe the pairs that were changed or added, or all if any was moved or removed."""
        is_named = not isinstance(holder, dict | list | deque | set | FunctionType)
        described = [
            (self._value(key, place), self._value(value, f"{place}.{key}" if is_named else place))
            for key, value in pairs
        ]
        first = first or []
        kept = [is_same(a[0], b[0]) for a, b in zip(pairs, first, strict=False)]
        same = [is_same(a[1], b[1]) for a, b in zip(pairs, first, strict=False)]
        if len(pairs) == len(first) and all(kept) and all(same):
            return {}
        if is_hook_table(holder):
            return {"hooks": [value for _, value in described]}
        if isinstance(holder, list | deque | set):
            return {"items": [value for _, value in described]}
        if len(pairs) < len(first) or not all(kept):
            return {"all": described}
        return {"changed": [each for n, each in enumerate(described) if not any(same[n : n + 1])]}

    def _tensor(self, name: Name, tensor: Tensor, place: str) -> Entry:
        first = self._start.data.get(name) if isinstance(name, str) else None
        entry = self._data(name, tensor.detach(), first is not None and memory_view(first), place)
        if first is None:
            entry["class"] = "Parameter" if isinstance(tensor, nn.Parameter) else "Tensor"
        if tensor.is_leaf:
            entry["requires_grad"] = tensor.requires_grad
            if tensor.grad is not None:
                entry["grad"] = self._value(tensor.grad, f"{place}.grad")
        for table in hook_tables(tensor):
            if self._start.name_of(id(table)):
                self._value(table, f"a hook of {place}")
            elif table:
                self._cannot(place, "has a hook that was registered after setup()")
        return entry

    def _data(self, name: Name, data: Tensor, first_view: object, place: str) -> Entry:
        """Describe the values once for each storage, and other tensors as views of it."""
        entry: Entry = {"in_place": True} if memory_view(data) == first_view else {}
        if data.is_cpu and self._device.type != "cpu":
            entry["on_host"] = True
        if data.layout != torch.strided or not (storage := data.untyped_storage()).data_ptr():
            return entry | {"values": data}
        view = [*data.shape], [*data.stride()], data.storage_offset()
        owner = self._owners.setdefault((storage.data_ptr(), data.dtype), name)
        if owner != name:
            return entry | {"shares": owner, "view": view}
        end = storage.data_ptr() + storage.nbytes()
        self._note_span(storage.data_ptr(), end, "in_place" in entry, place)
        if data.nbytes == storage.nbytes() and 0 not in data.stride():
            return entry | {"values": self._weight_keys.get(memory_view(data), data)}
        return entry | {"values": whole_storage(data), "view": view}

    def _note_span(self, start: int, end: int, in_place: bool, place: str) -> None:
        if end > start:
            self._spans.append((start, end, in_place, place))

    def _require_separate_memory(self) -> None:
        for (_, end, in_place, place), (start, _, other_in_place, other) in pairwise(
            sorted(self._spans)
        ):
            if start < end and not (in_place and other_in_place):
                self._cannot(place, f"has shared memory with {other} since after setup()")


def whole_storage(data: Tensor) -> Tensor:
    """Return a flat view of all the memory that the tensor is a part of."""
    return data.as_strided([data.untyped_storage().nbytes() // data.itemsize], [1], 0)


def _bounds(array: np.ndarray) -> tuple[int, int]:
    """Return the addresses at which the array's values begin and end."""
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    first = array.ctypes.data + sum(each for each in reaches if each < 0)
    return first, first + (sum(map(abs, reaches)) + array.itemsize if array.size else 0)


def memory_view(data: Tensor) -> tuple[Any, ...]:
    """Return a value that two tensors share only if they view the same memory in the same way."""
    if data.layout != torch.strided:
        return (id(data),)
    return data.data_ptr(), data.dtype, data.shape, data.stride()


def is_same(a: Any, b: Any) -> bool:
    """Return whether two values are one object, or equal numbers, strings or tuples of them."""
    if type(a) is tuple is type(b):
        return len(a) == len(b) and all(map(is_same, a, b))
    return a is b or (type(a) is type(b) and type(a) in PLAIN and a == b)
