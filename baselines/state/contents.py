"""What a Python object holds, as pairs of a key and a value that can be read and written back."""

import io
import logging
import random
import re
import sys
import weakref
from collections import OrderedDict, deque
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from seqbench_baselines.mechanism import Context

Pairs = list[tuple[Any, Any]]
Entry = dict[str, Any]  # what a checkpoint says about one object
Name = str | int  # an object that was made during the run has a number

PLAIN = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)

CONTAINERS = (OrderedDict, dict, list, deque, set)

_CONSTANTS = (
    *(type, ModuleType, np.ufunc, np.dtype, PurePath, re.Pattern, type(Tensor.relu), Context),
    *(torch.memory_format, torch.layout, weakref.ref, RemovableHandle, logging.Logger, io.IOBase),
    *(type(Ellipsis), Enum, bytes, complex, range, slice),
)
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names} - {"__main__"}
_WRITTEN_IN_C = 1 << 8  # the flag of a class that cannot be changed


def is_library_code(function: FunctionType) -> bool:
    """Return whether the function belongs to torch, numpy or the standard library."""
    return str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES


def is_constant(value: Any) -> bool:
    """Return whether the value is code or a resource, which no checkpoint needs to hold."""
    if isinstance(value, FunctionType):
        return is_library_code(value) and not hasattr(value, "__wrapped__")
    if isinstance(value, BuiltinFunctionType):  # unless it is a method, as `generator.normal` is
        return not isinstance(value.__self__, (*CONTAINERS, *GENERATORS, Tensor, np.ndarray))
    if isinstance(value, (*GENERATORS, Tensor, torch.nn.Module)):
        return False
    # torch's private classes and those of TorchScript hold compiled code and its caches.
    module = str(type(value).__module__)
    is_compiled = module == "torch" and not _is_written_in_python(value.__class__)
    return isinstance(value, _CONSTANTS) or module.startswith("torch._") or is_compiled


def is_same(a: Any, b: Any) -> bool:
    """Return whether two values are one object, or equal numbers, strings or tuples of them."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    return type(a) in PLAIN and a == b


def read(holder: Any) -> Pairs | None:
    """Return what the object holds, or None if it may hide state where Python cannot see it."""
    if kind := _container_class(holder.__class__):
        return [
            *(kind.items(holder) if issubclass(kind, dict) else enumerate(kind.__iter__(holder)))
        ]
    if isinstance(holder, MethodType | BuiltinFunctionType):
        return [("self", holder.__self__), ("function", getattr(holder, "__func__", None))]
    if isinstance(holder, FunctionType):
        if is_library_code(holder):  # such as what `@torch.no_grad()` makes of a function
            return [("function", getattr(holder, "__wrapped__", None))]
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
    if isinstance(holder, torch.jit.ScriptModule):
        attributes["training"] = holder.training  # which it keeps outside Python
    step = attributes.get("step") if isinstance(holder, Optimizer) else None
    if isinstance(step, FunctionType) and is_library_code(step):
        del attributes["step"]  # a scheduler wraps it, only to warn of calls in the wrong order
    return [*attributes.items()]


def container_attributes(holder: Any) -> dict[str, Any]:
    """Return the attributes that a container has beside its items, as a subclass of list may."""
    return getattr(holder, "__dict__", {}) if isinstance(holder, CONTAINERS) else {}


def write(holder: Any, pairs: Pairs) -> None:
    """Make the object hold exactly these pairs, without replacing the object itself."""
    if kind := _container_class(holder.__class__):
        kind.clear(holder)
        if issubclass(kind, dict):
            for key, value in pairs:
                kind.__setitem__(holder, key, value)
        else:
            (set.update if kind is set else kind.extend)(holder, [value for _, value in pairs])
    elif isinstance(holder, FunctionType):
        cells = dict(zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True))
        for name, value in pairs:
            if name in cells:
                cells[name].cell_contents = value
            elif name != "default values":
                setattr(holder, name, value)
    elif not isinstance(holder, partial):
        _write_attributes(holder, dict(pairs))


@cache
def _container_class(kind: type) -> Any:
    """Return the built-in base class, since a subclass's methods may drop or reorder items."""
    return next((each for each in CONTAINERS if issubclass(kind, each)), None)


def _write_attributes(holder: Any, attributes: dict[str, Any]) -> None:
    for name, _ in read(holder) or ():
        if name not in attributes:
            object.__delattr__(holder, name)
    for name, value in attributes.items():
        if name == "training" and isinstance(holder, torch.jit.ScriptModule):
            holder.training = value
        elif name in _slots(holder.__class__):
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
    """A class made with pybind11 lacks the flag of C classes, but has a built-in `__new__`."""
    return not any(
        each.__flags__ & _WRITTEN_IN_C or isinstance(vars(each).get("__new__"), BuiltinFunctionType)
        for each in kind.__mro__[:-1]
    )


@cache
def _slots(kind: type) -> frozenset[str]:
    listed = (vars(each).get("__slots__", ()) for each in kind.__mro__)
    names = (name for each in listed for name in ([each] if isinstance(each, str) else each))
    return frozenset(name for name in names if not name.startswith("__"))
