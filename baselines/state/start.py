"""The objects that a learner holds when its run begins, each under a name such as `network.head`.

A resumed run builds its learner anew, and so has the same objects under the same names. A
checkpoint says how they have changed since. Restoring them in place keeps every reference between
them, such as a hook that closes over a mask. A checkpoint therefore never holds code.
"""

import copy
import gc
import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import prune

from seqbench import Batch, Stage
from seqbench_baselines.mechanism import Context, Mechanism
from seqbench_baselines.memory import Memory
from seqbench_baselines.networks.units import Units
from seqbench_baselines.state.contents import (
    GENERATORS,
    PLAIN,
    Pairs,
    is_constant,
    is_hook_table,
    is_library_code,
    read,
)

_COMMON_CLASSES = (
    *(int, float, list, tuple, set, frozenset, dict, deque, Counter, OrderedDict, defaultdict),
    *(SimpleNamespace, Batch, Stage, Memory, Units),
)
_TORCH_MODULES = (
    *(nn, prune, torch.return_types),
    *(torch.optim, torch.optim.lr_scheduler, torch.optim.swa_utils),
)
_CHANGEABLE = (list, dict, set, deque, Tensor, np.ndarray, *GENERATORS)


class Start:
    """Names every object that can be reached from the roots, and notes what each one holds.

    Attributes:
        objects: by name.
        contents: what each object held, by name.
        data: each tensor's place in memory, by name.
        types: each object's class, by name.
        hook_tables: the names of torch's tables that hold hooks.
    """

    def __init__(self, roots: Mapping[str, Any], mechanisms: Sequence[Mechanism]) -> None:
        self.objects: dict[str, Any] = {}
        self.contents: dict[str, Pairs] = {}
        self.data: dict[str, Tensor] = {}
        self.types: dict[str, type] = {}
        self.hook_tables: set[str] = set()
        # The network's parts come first, so that they have the names of its state dict.
        network = roots["network"]
        parts = (*network.named_modules(), *network.named_parameters(), *network.named_buffers())
        found = {f"network.{name}".rstrip("."): part for name, part in parts} | dict(roots)
        for number, each in enumerate(mechanisms):
            name = f"{number}:{type(each).__name__}"
            found |= {name: each} | {f"{name} {key}": value for key, value in _shared_state(each)}
        self.roots = found
        self._names: dict[int, str] = {}
        waiting = deque(found.items())
        while waiting:
            waiting += self._add(*waiting.popleft())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Start":
        """Return the same names for a copied learner, in which code and resources are shared."""
        for name, value in self.objects.items():
            if name not in self.contents and is_constant(value) and not isinstance(value, Context):
                memo.setdefault(id(value), value)
            elif isinstance(value, Tensor) and not value.is_leaf:
                memo.setdefault(id(value), value.detach().clone())
        made = memo[id(self)] = copy.copy(self)
        vars(made).update(copy.deepcopy(vars(self), memo))
        made._names = {id(each): name for name, each in made.objects.items()}
        return made

    def name_of(self, address: int) -> str | None:
        """Return the name of the object whose `id` this is, if the run began with it."""
        return self._names.get(address)

    def _add(self, name: str, value: Any) -> list[tuple[str, Any]]:
        """Name an object, and return those that it holds."""
        if type(value) in PLAIN or isinstance(value, np.generic) or id(value) in self._names:
            return []
        if isinstance(value, MethodType):
            return [(f"{name}.self", value.__self__)]
        if isinstance(value, tuple | frozenset):
            return [(f"{name}.{n}", each) for n, each in enumerate(value)]
        while name in self.objects:  # as where a key contains a dot
            name += "'"
        self.objects[name], self._names[id(value)] = value, name
        if is_constant(value) or (pairs := read(value)) is None:
            return []
        self.contents[name], self.types[name] = pairs, type(value)
        if is_hook_table(value):
            self.hook_tables.add(name)
        held = [(f"{name}.key {n}", key) for n, (key, _) in enumerate(pairs)]
        held += [(f"{name}.{k if type(k) is str else n}", v) for n, (k, v) in enumerate(pairs)]
        if isinstance(value, Tensor):
            self.data[name] = value.detach()
            held += [(f"{name}.hooks {n}", each) for n, each in enumerate(hook_tables(value))]
        return held

    def classes(self) -> dict[str, type]:
        """Return by name the classes that a checkpoint may make new objects of.

        These are torch's layers and optimisers, and those that the user's own code can name.
        """
        seen = dict.fromkeys(type(each) for each in self.objects.values())
        candidates: list[Any] = [*_COMMON_CLASSES, *seen]
        for kind in seen:
            for function in _methods(kind):
                if not is_library_code(function):
                    candidates += _named_by(function)
        for module in _TORCH_MODULES:
            candidates += vars(module).values()
        # A class can also make objects of further classes, and be named through its module.
        known: dict[str, type] = {}
        for each in candidates:
            if inspect.ismodule(each) and each.__name__ not in sys.stdlib_module_names:
                candidates += filter(inspect.isclass, vars(each).values())
            elif inspect.isclass(each) and known.setdefault(each.__qualname__, each) is each:
                candidates += _further_classes(each, seen)
        return known


def _further_classes(kind: type, seen: dict[type, None]) -> list[type]:
    if kind in seen:
        return []
    seen[kind] = None
    own = (f for f in _methods(kind) if not is_library_code(f))
    return [each for function in own for each in _named_by(function) if inspect.isclass(each)]


def hook_tables(tensor: Tensor) -> list[Any]:
    """Return the tables that hold a tensor's hooks. torch has no public way to list them."""
    found = (each for each in gc.get_referents(tensor) if type(each) is OrderedDict)
    return [*{id(each): each for each in found}.values()] if tensor.is_leaf else []


def _shared_state(mechanism: Mechanism) -> Iterator[tuple[str, Any]]:
    """Yield the class attributes that can change, and the global generators that it draws from."""
    for kind in type(mechanism).__mro__:
        for name, value in vars(kind).items():
            if isinstance(value, _CHANGEABLE) and name[:2] != "__" and not hasattr(Mechanism, name):
                yield f"class attribute {name}", value
    for function in _methods(type(mechanism)):
        for name in _mentioned(function.__code__):
            if isinstance(value := function.__globals__.get(name), GENERATORS):
                yield f"global {name}", value


def _methods(kind: type) -> Iterator[FunctionType]:
    members = (value for each in kind.__mro__ for value in vars(each).values())
    functions = (inspect.unwrap(each) for each in members if isinstance(each, FunctionType))
    return (each for each in functions if isinstance(each, FunctionType))


def _mentioned(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _mentioned(constant)


def _named_by(function: FunctionType) -> list[Any]:
    scope = function.__globals__
    captured = [value for _, value in read(function) or ()]
    return [*(scope[name] for name in _mentioned(function.__code__) if name in scope), *captured]
