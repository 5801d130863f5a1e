"""What a Python object holds, as pairs of a key and a value that can be read and written back."""

import io
import logging
import random
import re
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from seqbench_baselines.mechanism import Context

Pairs = list[tuple[Any, Any]]

PLAIN = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)

_CONSTANTS = (
    *(type, ModuleType, BuiltinFunctionType, np.ufunc, np.dtype, Enum, PurePath, re.Pattern),
    *(torch.memory_format, torch.layout, weakref.ref, RemovableHandle, logging.Logger, io.IOBase),
    *(type(Tensor.relu), type(Ellipsis), bytes, complex, Context),
)
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names} - {"__main__"}
_WRITTEN_IN_C = 1 << 8  # the flag of a class that cannot be changed


def is_library_code(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES


def is_constant(value: Any) -> bool:
    """Return whether the value is code or a resource, which no checkpoint needs to hold."""
    if isinstance(value, FunctionType):
        return is_library_code(value)
    if isinstance(value, (*GENERATORS, Tensor, torch.nn.Module)):
        return False
    # torch's private classes hold compiled code and its caches.
    return isinstance(value, _CONSTANTS) or str(type(value).__module__).startswith("torch._")


def is_hook_table(value: Any) -> bool:
    """Return whether this is one of torch's tables of hooks, whose keys differ in each process."""
    is_filled = type(value) is OrderedDict and len(value) > 0
    return is_filled and all(type(key) is int and callable(hook) for key, hook in value.items())


def read(holder: Any) -> Pairs | None:
    """Return what the object holds, or None if it may hide state where Python cannot see it."""
    if isinstance(holder, list | deque | set) or is_hook_table(holder):
        return [*enumerate(holder.values() if isinstance(holder, dict) else holder)]
    if isinstance(holder, dict):
        return [*holder.items()]
    if isinstance(holder, FunctionType):
        defaults = holder.__defaults__, holder.__kwdefaults__
        return [("default values", defaults), *_captured(holder), *vars(holder).items()]
    if isinstance(holder, partial):
        return [("func", holder.func), ("args", holder.args), ("keywords", holder.keywords)]
    if not (
        isinstance(holder, Tensor | SimpleNamespace) or _is_written_in_python(holder.__class__)
    ):
        return None
    attributes = dict(getattr(holder, "__dict__", {}))
    attributes |= {n: getattr(holder, n) for n in _slots(holder.__class__) if hasattr(holder, n)}
    step = attributes.get("step") if isinstance(holder, Optimizer) else None
    if isinstance(step, FunctionType) and is_library_code(step):
        del attributes["step"]  # a scheduler wraps it, only to warn of calls in the wrong order
    return [*attributes.items()]


def write(holder: Any, pairs: Pairs) -> None:
    """Make the object hold exactly these pairs, without replacing the object itself."""
    values = [value for _, value in pairs]
    if isinstance(holder, list | deque):
        holder.clear()
        holder.extend(values)
    elif isinstance(holder, set):
        holder.clear()
        holder.update(values)
    elif isinstance(holder, dict):
        holder.clear()
        for key, value in pairs:  # Counter.update would add, and not set
            holder[key] = value
    elif isinstance(holder, FunctionType):
        cells = dict(zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True))
        for name, value in pairs:
            if name in cells:
                cells[name].cell_contents = value
            elif name != "default values":
                setattr(holder, name, value)
    elif not isinstance(holder, partial):
        _write_attributes(holder, dict(pairs))


def write_hooks(table: OrderedDict[int, Any], hooks: Iterable[Any]) -> None:
    """A hook that is already in the table keeps its key, so that its handle still removes it."""
    before = dict(table)
    table.clear()
    for hook in hooks:
        key = next((key for key, each in before.items() if each == hook and key not in table), None)
        table[RemovableHandle(table).id if key is None else key] = hook


def _write_attributes(holder: Any, attributes: dict[str, Any]) -> None:
    for name, _ in read(holder) or ():
        if name not in attributes:
            object.__delattr__(holder, name)
    for name, value in attributes.items():
        if name in _slots(holder.__class__):
            object.__setattr__(holder, name, value)
        else:
            vars(holder)[name] = value


def _captured(function: FunctionType) -> Pairs:
    found = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            found.append((name, cell.cell_contents))
    return found


@cache
def _is_written_in_python(kind: type) -> bool:
    return not any(each.__flags__ & _WRITTEN_IN_C for each in kind.__mro__[:-1])


@cache
def _slots(kind: type) -> frozenset[str]:
    listed = (vars(each).get("__slots__", ()) for each in kind.__mro__)
    names = (name for each in listed for name in ([each] if isinstance(each, str) else each))
    return frozenset(name for name in names if not name.startswith("__"))
