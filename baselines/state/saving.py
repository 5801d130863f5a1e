"""Describing what a learner holds now, as changes to the objects that its run began with.

The description has an entry for each object that is new or has changed. In an entry, a value that
is not a plain number or string is a tuple whose first item says what it is, such as
`("object", "network.head")`.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize
from torch.utils.hooks import RemovableHandle

from seqbench_baselines.state import code
from seqbench_baselines.state.contents import (
    GENERATORS,
    PLAIN,
    Entry,
    Name,
    Pairs,
    container_attributes,
    is_constant,
    is_same,
    read,
)
from seqbench_baselines.state.generators import generator_state
from seqbench_baselines.state.graphs import computed_weights, graph_of, passes_gradients
from seqbench_baselines.state.hooks import TENSOR_REGISTRATIONS, hook_tables, tensor_hook_table
from seqbench_baselines.state.start import Start
from seqbench_baselines.state.storages import Storages

_TABLES_OF_PARTS = ("_modules", "_parameters", "_buffers")  # left out of the places in messages


class Description:
    """Describes every object that can be reached from the roots of `start`.

    Args:
        start: The objects that the learner began with.
        weights: The network's state dict, which is stored with the description.
        device: The device of the run.

    Attributes:
        entries: The description of each new or changed object, by its name.
        obstacle: The reason why a resumed run could differ from an uninterrupted one, or None.
    """

    def __init__(self, start: Start, weights: Mapping[str, Any], device: torch.device) -> None:
        self._start = start
        self.entries: dict[Name, Entry] = {}
        self.obstacle: str | None = None
        self._storages = Storages(weights, device)
        self._names: dict[int, tuple[Name, Any]] = {}
        self._numbers: set[int] = set()  # any of them may be the address of an object
        self._hook_tables: set[int] = set()
        self._computed_weights: set[int] = set()
        self._waiting: deque[tuple[Name, Any, str]] = deque()
        for name, root in start.roots.items():
            self._value(root, name.split(":")[-1])
        while self._waiting:
            name, value, place = self._waiting.popleft()
            if entry := self._entry(name, value, place):
                self.entries[name] = entry
        for name, data in self._storages.describe().items():
            self.entries[name] = self.entries.get(name, {}) | data
        if shared := self._storages.overlap():
            self._note_obstacle(
                shared[0], f"has shared memory with {shared[1]} since after setup()"
            )
        self._note_addresses()

    def _note_obstacle(self, place: str, reason: str) -> None:
        self.obstacle = self.obstacle or f"{place} {reason}"

    def _value(self, value: Any, place: str) -> Any:
        if type(value) is int:  # it may be an address, as in a dict whose keys are `id(weight)`
            self._numbers.add(value)
            return ("id", known) if (known := self._start.name_of(value)) else value
        if type(value) in PLAIN:
            return value
        name: Name | None = self._start.name_of(id(value))
        if name is None and (described := self._unchangeable(value, place)) is not None:
            return described
        if name and type(value) is OrderedDict and not (value or self._start.contents[str(name)]):
            return "object", name  # most of a network's objects are tables of hooks that stay empty
        if id(value) not in self._names:
            name = name or len(self._names)
            self._names[id(value)] = name, value
            self._waiting.append((name, value, place))
        return "object", self._names[id(value)][0]

    def _unchangeable(self, value: Any, place: str) -> Any:
        """Describe a value that cannot change and so needs no entry, or else return None."""
        if isinstance(value, Enum):
            return "member", self._code(type(value), place), self._value(value.value, place)
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return value
        if isinstance(value, tuple | frozenset):
            return "items", self._code(type(value), place), [self._value(v, place) for v in value]
        if isinstance(value, slice | range):
            ends = [self._value(each, place) for each in (value.start, value.stop, value.step)]
            return type(value).__name__, ends
        if type(value) is complex:
            return "complex", [value.real, value.imag]
        if type(value) is bytes:
            return "bytes", [value.hex()]
        if isinstance(value, MethodType | BuiltinFunctionType) and not is_constant(value):
            if getattr(value.__self__, value.__name__, None) != value:
                self._note_obstacle(place, "holds a method that was made or replaced after setup()")
            return "method", self._value(value.__self__, place), value.__name__
        return self._code(value, place) if isinstance(value, code.CODE) else None

    def _code(self, value: Any, place: str) -> tuple[str, str]:
        name = code.name_of(value)
        if self._start.code(name) is not value:
            kind = value.__name__ if isinstance(value, type) else "function"
            self._note_obstacle(place, f"holds a {kind} that was made after setup()")
        return "code", name

    def _hook_key(self, key: int) -> tuple[str, int]:
        keys = self._start.hook_keys
        return ("hook", keys.index(key)) if key in keys else ("new hook", key)

    def _entry(self, name: Name, value: Any, place: str) -> Entry | None:
        is_new, tables = isinstance(name, int), hook_tables(value)
        self._hook_tables.update(map(id, tables))
        if isinstance(value, GENERATORS):
            return {"generator": generator_state(value)}
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            self._storages.add_array(value, not is_new, place)
            return {"array": value}
        if is_new and isinstance(value, RemovableHandle):
            return {"handle": [self._hook_key(value.id), self._value(tuple(tables), place)]}
        if is_new and type(value) is partial:
            parts = value.func, value.args, tuple(value.keywords.items())
            return {"partial": self._value(parts, place)}
        if is_constant(value) or (isinstance(value, Tensor) and is_lazy(value)):
            if is_new:
                self._note_obstacle(
                    place, f"holds a {type(value).__name__} that was made after setup()"
                )
            return None
        if (pairs := read(value)) is None:
            self._note_obstacle(place, f"is a {type(value).__name__}, whose state cannot be saved")
            return None
        entry = self._class(name, value, place)
        if isinstance(value, Tensor):
            entry |= self._tensor(name, value, tables, place)
        elif isinstance(value, nn.Module):
            self._computed_weights.update(map(id, computed_weights(value)))
            if is_new:  # every new module has these empty tables
                pairs = [(k, v) for k, v in pairs if id(v) not in self._hook_tables or v]
        elif attributes := container_attributes(value):
            entry["attributes"] = {k: self._value(v, f"{place}.{k}") for k, v in attributes.items()}
        first = [] if is_new else self._start.contents[str(name)]
        return entry | self._contents(value, pairs, first, place)

    def _class(self, name: Name, value: Any, place: str) -> Entry:
        """Describe how to make a new object, or the class that an old one has been given."""
        kind = type(value)
        if kind.__name__.startswith("Parametrized") and parametrize.is_parametrized(value):
            base = self._code(parametrize.type_before_parametrizations(value), place)
            return {"class": ("parametrised", base, [*value.parametrizations])}
        if isinstance(name, str) and kind is self._start.types[name]:
            return {}
        entry: Entry = {"class": self._code(kind, place)}
        if isinstance(value, Tensor) and kind not in (Tensor, nn.Parameter):
            self._note_obstacle(place, f"holds a {kind.__name__} that was made after setup()")
        elif isinstance(value, deque):
            entry["argument"] = value.maxlen
        elif isinstance(value, defaultdict):
            entry["argument"] = self._value(value.default_factory, place)
        return entry

    def _contents(self, holder: Any, pairs: Pairs, first: Pairs, place: str) -> Entry:
        """Describe the pairs that were changed or added, or all if any was moved or removed."""
        if not (pairs or first):
            return {}
        is_table = type(holder) is OrderedDict and id(holder) in self._hook_tables
        described = []
        for key, value in pairs:
            inner = f"{place}.{key}" if type(key) is str and key not in _TABLES_OF_PARTS else place
            stored_key = self._hook_key(key) if is_table else self._value(key, place)
            described.append((stored_key, self._value(value, inner)))
        kept = [is_same(a[0], b[0]) for a, b in zip(pairs, first, strict=False)]
        same = [is_same(a[1], b[1]) for a, b in zip(pairs, first, strict=False)]
        if len(pairs) == len(first) and all(kept) and all(same):
            return {}
        if isinstance(holder, list | deque | set):
            return {"items": [value for _, value in described]}
        if len(pairs) < len(first) or not all(kept):
            return {"all": described}
        return {"changed": [each for n, each in enumerate(described) if not any(same[n : n + 1])]}

    def _tensor(self, name: Name, tensor: Tensor, tables: list[Any], place: str) -> Entry:
        self._storages.add_tensor(name, tensor, self._start.data.get(str(name)), place)
        if graph_of(tensor):
            is_made_again = name in self._start.with_graphs or id(tensor) in self._computed_weights
            if not is_made_again and passes_gradients(tensor):
                self._note_obstacle(
                    place, "holds a tensor with its graph. Keep its .detach() instead"
                )
            return {}
        entry: Entry = {"requires_grad": tensor.requires_grad}
        if tensor.grad is not None:
            entry["grad"] = self._value(tensor.grad, f"{place}.grad")
        for table in tables:
            if self._start.name_of(id(table)):
                self._value(table, f"a hook of {place}")
            elif table:
                before, after = TENSOR_REGISTRATIONS
                registration = before if table is tensor_hook_table(tensor, before) else after
                entry[registration] = self._value(table, f"a hook of {place}")[1]
        return entry

    def _note_addresses(self) -> None:
        """Mark each object whose `id` or `data_ptr` is held, since a resumed run has others."""
        for address, (name, value) in self._names.items():
            if name in self.entries:
                if address in self._numbers and isinstance(name, int):
                    self.entries[name]["id"] = address
                is_dense = isinstance(value, Tensor) and value.layout == torch.strided
                if is_dense and value.data_ptr() and value.data_ptr() in self._numbers:
                    self.entries[name]["data_ptr"] = value.data_ptr()
